"""Simulation studies of adaptive and multistage tests."""

import importlib
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that `thetagrid --help` does not wait for numba or Dask.
_EXPORTS = {
    "InputError": "errors",
    "ThetagridError": "errors",
    "Bank": "irt.bank",
    "read_bank": "formats.banks",
    "write_bank": "formats.banks",
    "read_responses": "formats.responses",
    "open_store": "store.reading",
    "init": "api.init",
    "templates": "api.init",
    "check": "api.check",
    "run": "api.run",
    "resume": "api.run",
    "status": "api.status",
    "verify": "api.verify",
    "trace": "api.trace",
    "score": "api.score",
    "query": "api.query",
    "metrics": "api.query",
    "export": "api.export",
    "anova": "api.anova",
    "posthoc": "api.anova",
    "plot": "api.plot",
    "report": "api.report",
    "compare": "api.compare",
    "bank_info": "api.bank",
    "bank_convert": "api.bank",
    "calibrate": "api.calibrate",
    "link": "api.link",
    "reliability": "api.reliability",
    "assemble": "api.assemble",
    "evaluate": "api.evaluate",
}


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'thetagrid' has no attribute {name!r}")
    return getattr(importlib.import_module(f"thetagrid.{_EXPORTS[name]}"), name)
