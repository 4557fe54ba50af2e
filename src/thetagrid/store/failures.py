"""The record of cells that raised an error or killed their worker."""

import json
from pathlib import Path

from numcodecs import Zstd

from thetagrid.store.arrays import compress, damage_reported
from thetagrid.store.files import SCRATCH_FOLDER, DurableFiles
from thetagrid.store.snapshot import Snapshot

# By the cell's position along the factors and the replications, which growth never changes.
Failures = dict[tuple[int, ...], str]


def failures_path(root: Path) -> Path:
    return root / SCRATCH_FOLDER / "failures.json.zst"


def read_record(root: Path) -> Failures:
    """Every failure on record, whatever has become of its cell."""
    path = failures_path(root)
    if not path.exists():
        return {}
    with damage_reported(path):
        by_error = json.loads(Zstd().decode(path.read_bytes()))
    return {tuple(cell): error for error, cells in by_error.items() for cell in cells}


def read_failures(snapshot: Snapshot) -> Failures:
    """Those cells that are still wanted and have not succeeded since."""
    record = read_record(snapshot.path)
    if not record:
        return {}
    missing = snapshot.missing()
    inside = (cell for cell in sorted(record) if all(map(int.__lt__, cell, missing.shape)))
    return {cell: record[cell] for cell in inside if missing[cell]}


def write_failures(files: DurableFiles, root: Path, failures: Failures) -> None:
    by_error: dict[str, list[tuple[int, ...]]] = {}
    for cell, error in failures.items():
        by_error.setdefault(error, []).append(cell)
    files.write(failures_path(root), compress(json.dumps(by_error).encode()))
