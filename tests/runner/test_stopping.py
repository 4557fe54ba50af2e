"""A signal may come at any line, also where an exception would be lost or do harm."""

import ctypes
import importlib
import signal
import sys
import weakref

import pytest

from thetagrid.runner.stopping import Stop


def ctrl_c(*_):
    signal.raise_signal(signal.SIGINT)


class Finalised:
    __del__ = ctrl_c


def in_a_weak_reference():
    watched = set()
    reference = weakref.ref(watched, ctrl_c)
    del watched
    return reference


def in_a_c_callback():
    ctypes.CFUNCTYPE(None)(ctrl_c)()


@pytest.mark.parametrize("interrupted", [Finalised, in_a_weak_reference, in_a_c_callback])
def test_a_signal_that_python_drops_is_silent_and_ends_the_block_at_its_check(interrupted, monkeypatch):
    reported, reached = [], []
    monkeypatch.setattr(sys, "unraisablehook", reported.append)
    with Stop() as stop:
        interrupted()
        reached.append("check")
        stop.check()
        reached.append("end")
    assert (stop.signal, reported, reached) == (signal.SIGINT, [], ["check"])
    assert sys.unraisablehook == reported.append


def test_other_errors_in_finalisers_are_still_reported(monkeypatch):
    reported = []
    monkeypatch.setattr(sys, "unraisablehook", reported.append)
    with Stop():
        type("Faulty", (), {"__del__": lambda _: 1 / 0})()
    assert {each.exc_type for each in reported} == {ZeroDivisionError}


@pytest.fixture
def imported(tmp_path, monkeypatch):
    def load(source):
        (tmp_path / "signalled.py").write_text(f"import signal\n{source}")
        return importlib.import_module("signalled")

    monkeypatch.syspath_prepend(tmp_path)
    yield load
    sys.modules.pop("signalled", None)


def test_an_import_is_finished_first(imported):
    with Stop() as stop:
        module = imported("signal.raise_signal(signal.SIGTERM)\nwhole = True")
    assert module.whole and stop.signal == signal.SIGTERM


def test_a_second_ctrl_c_does_not_wait_for_an_import(imported):
    with Stop():
        imported("signal.raise_signal(signal.SIGINT)\nsignal.raise_signal(signal.SIGINT)")
    assert "signalled" not in sys.modules


def test_a_run_that_an_import_starts_can_be_interrupted(imported):
    module = imported(
        "from thetagrid.runner.stopping import Stop\n"
        "went_on = False\n"
        "with Stop():\n"
        "    signal.raise_signal(signal.SIGINT)\n"
        "    went_on = True"
    )
    assert not module.went_on
