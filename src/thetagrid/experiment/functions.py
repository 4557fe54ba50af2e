"""A Python function as the text of a file, so that it can travel and be stored like any input."""

import ast
import inspect
import textwrap
from typing import Any

import numpy as np

from thetagrid.errors import InputError


def _literal(value: Any) -> str | None:
    if isinstance(value, np.generic):
        return _literal(value.item())
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return (
            f"__import__('numpy').frombuffer({value.tobytes()!r}, '{value.dtype.str}').reshape({value.shape})"
        )
    if isinstance(value, tuple) and None not in (parts := [*map(_literal, value)]):
        return f"({''.join(f'{part}, ' for part in parts)})"
    if isinstance(value, float):
        return repr(value) if np.isfinite(value) else f"float('{value}')"
    return repr(value) if isinstance(value, int | str) else None


def _define(name: str, value: Any, lines: dict[str, str]) -> None:
    value = getattr(value, "py_func", value)
    module = getattr(value, "__module__", None) or ""
    if inspect.ismodule(value):
        lines[name] = f"import {value.__name__} as {name}"
    elif callable(value) and module.partition(".")[0] in ("math", "numpy"):
        lines[name] = f"from {module} import {value.__name__} as {name}"
    elif inspect.isfunction(value):
        _define_function(name, value, lines)
    elif (literal := _literal(value)) is not None:
        lines[name] = f"{name} = {literal}"
    else:
        raise InputError(
            f"a rule uses '{name}', a {type(value).__name__}. Use numbers, tuples, arrays or functions."
        )


def _define_function(name: str, function: Any, lines: dict[str, str]) -> None:
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except (OSError, SyntaxError):
        definition = None
    if not isinstance(definition, ast.FunctionDef) or function.__name__ == "<lambda>":
        raise InputError(
            f"cannot read the source of {function.__name__}. Write it with def, in a file or notebook."
        )
    definition.name, definition.decorator_list, definition.returns = name, [], None
    for argument in definition.args.args:
        argument.annotation = None
    lines[name] = ""  # a function may call itself
    outside = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
    read = {node.id for node in ast.walk(definition) if isinstance(node, ast.Name)} - set(
        function.__code__.co_varnames
    )
    for used in sorted((read & outside.keys()) - lines.keys()):
        _define(used, outside[used], lines)
    del lines[name]  # it must come after what its defaults use
    lines[name] = ast.unparse(definition)


def as_file(function: Any) -> bytes:
    """The function, with the modules, constants and other functions that it uses as they are now."""
    lines: dict[str, str] = {}
    _define_function(function.__name__, getattr(function, "py_func", function), lines)
    return ("\n\n".join(lines.values()) + "\n").encode()
