"""A real file system that is full before a store is created, while it is filled, and before it grows."""

import tempfile
from contextlib import suppress
from pathlib import Path

from benchmarks.timing import report
from benchmarks.trials import common


def _fill(ballast):
    with suppress(OSError), ballast.open("ab", buffering=0) as file:
        while True:
            file.write(bytes(2**16))


def _expect_refusal(driver, when):
    code, last_line = driver.wait(), driver.stderr.read().splitlines()[-1]
    assert code != 0 and last_line.startswith("error: "), last_line
    report(f"Disk full {when}", f"exit {code}, {last_line}")


def main():
    common.isolate(__spec__.name)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (disk := folder / "disk").mkdir()
        store, ballast = disk / "results.zarr", disk / "ballast"
        small = common.write_study(folder, 4000, [6000], "small")
        grown = common.write_study(folder, 4200, [100, 6000], "grown")
        expected = common.undisturbed(grown, folder)
        common.call(f"mount -t tmpfs -o size=64m tmpfs {disk}")
        try:
            _fill(ballast)
            with common.running(small, store) as driver:
                _expect_refusal(driver, "from the start")
            assert list(disk.iterdir()) == [ballast]
            ballast.unlink()
            with common.running(small, store) as driver:
                common.wait_until(lambda: common.done_cells(store))
                saved = common.done_cells(store)
                while driver.poll() is None:  # takes back what each replaced chunk frees
                    _fill(ballast)
                _expect_refusal(driver, "during the run")
            with common.running(grown, store) as driver:
                _expect_refusal(driver, "before growth")
            assert common.done_cells(store) >= saved
            common.check_store(store, expected)
            ballast.unlink()
            with common.running(grown, store) as driver:
                assert driver.wait() == 0
            common.check_store(store, expected, whole=True)
        finally:
            common.call(f"umount {disk}")
    report("With space freed, the store ends identical to an undisturbed run", "yes")


if __name__ == "__main__":
    main()
