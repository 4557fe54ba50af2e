"""The cache of compiled code, and what a start costs."""

import os
import subprocess
import sys
import time

import numba
import numpy as np
import pytest

from thetagrid.compiled import cache, inline, kernel
from thetagrid.compiled.steps import Step

STUDY = """
bank = { generator = "peak-information", peak = 0.5 }
examinees.n = 20
stopping.max_items = 5
"""


@inline
def twice(value):
    return 2 * value


def doubled_first(values):
    return twice(values[0])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_folder", lambda: tmp_path / "cache")
    return tmp_path / "cache"


def call(values):
    """As a new process would. Returns the result, and whether it came from the cache."""
    compiled = kernel(doubled_first)
    return compiled(np.array(values)), bool(compiled.stats.cache_hits)


def test_each_signature_comes_back_from_its_own_file(folder):
    assert [call([3]), call([0.25])] == [(6, False), (0.5, False)]
    assert [call([4]), call([0.75])] == [(8, True), (1.5, True)]
    assert len(list(folder.iterdir())) == 2


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:99] + b"\0\1" + data[101:]])
def test_a_damaged_file_is_compiled_again(folder, damage):
    call([3])
    (file,) = folder.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert [call([3]), call([3])] == [(6, False), (6, True)]


def test_a_folder_that_cannot_be_written_only_costs_time(folder):
    folder.write_text("a file is in the way")
    assert [call([3]), call([3])] == [(6, False), (6, False)]


def test_only_our_own_long_unused_code_is_pruned(tmp_path):
    for name, file, days in (
        ("0" * 16, "thetagrid.f", 40),
        ("1" * 16, "thetagrid.f", 3),
        ("2" * 16, "mine", 40),
    ):
        (tmp_path / name).mkdir()
        (tmp_path / name / file).touch()
        os.utime(tmp_path / name, (time.time() - days * 86400,) * 2)
    cache._prune(tmp_path)
    assert sorted(folder.name[0] for folder in tmp_path.iterdir()) == ["1", "2"]


@inline
def copy_scaled(matrix, numbers, out):
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1]):
            out[row, column] = matrix[row, column] * numbers[0] + numbers[1]
    return matrix.size


def test_a_step_reads_arrays_of_any_layout():
    whole = np.arange(24.0).reshape(4, 6)
    for matrix in (whole, whole.T, whole[::2, 1::2], whole[::-1], np.broadcast_to(whole[0], (3, 6))):
        out = np.zeros(matrix.shape)
        assert Step(copy_scaled, matrix, (0.5, -3), out).run() == matrix.size
        np.testing.assert_array_equal(out, matrix * 0.5 - 3)
    with pytest.raises(TypeError, match="cannot take a list"):
        Step(copy_scaled, whole, [0.5, -3], whole)


def test_a_kernel_counts_no_references_and_so_cannot_allocate():
    with pytest.raises(Exception, match="NRT"):
        kernel(lambda size: np.zeros(size)[0])(3)


def test_a_later_run_loads_neither_the_compiler_nor_the_libraries_for_tables(tmp_path):
    (tmp_path / "s.toml").write_text(STUDY)
    script = (
        "import atexit, sys; from thetagrid.cli import main;"
        "atexit.register(lambda: print(*sys.modules));"
        "main(['run', 's.toml', '--store', sys.argv[1]])"
    )
    first, later = (
        subprocess.run([sys.executable, "-c", script, store], cwd=tmp_path, capture_output=True, text=True)
        for store in ("first.zarr", "later.zarr")
    )
    assert first.returncode == later.returncode == 0
    unneeded = {"numba.np.arraymath", "pandas", "xarray", "distributed", "scipy.optimize", "scipy.sparse"}
    assert not unneeded.intersection(later.stdout.split())


def test_a_part_gets_no_machine_code_of_its_own():
    @inline
    def thrice(value):
        return 3 * value

    compiled = numba.njit(lambda value: thrice(value))
    assert compiled(2) == 6
    (library,) = compiled.overloads[(numba.int64,)].library._linking_libraries[:1]
    (name,) = (each.name for each in library.get_defined_functions())
    assert "thrice" in name and not library.get_pointer_to_function(name)
