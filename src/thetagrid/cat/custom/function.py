"""A function in a user's file: its identity, and its compiled form."""

import ast
import functools
import hashlib
import inspect
import linecache
import random
import re
from collections.abc import Callable, Mapping
from typing import Any

import numba
import numpy as np
from numba import types
from pydantic import model_validator

from thetagrid.compiled import inline
from thetagrid.compiled.steps import Step
from thetagrid.errors import suggest
from thetagrid.simulation.inputs import Inputs
from thetagrid.simulation.settings import SettingError, Settings


def _defined_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names} - {"*"}
    if isinstance(statement, ast.Assign) and all(
        isinstance(target, ast.Name) for target in statement.targets
    ):
        return {ast.unparse(target) for target in statement.targets}
    return set()


def _needed(module: ast.Module, name: str) -> ast.Module:
    """The file without the definitions that a function does not use, so adding others changes nothing."""
    body = module.body[1:] if ast.get_docstring(module) else module.body
    names: set[str] = {name}
    while True:
        kept = [
            statement for statement in body if not _defined_by(statement) or _defined_by(statement) & names
        ]
        used = {node.id for statement in kept for node in ast.walk(statement) if isinstance(node, ast.Name)}
        if used <= names:
            return ast.Module(kept, [])
        names |= used


def _refuse_own_randomness(module: ast.Module, namespace: Mapping[str, Any]) -> None:
    """Such numbers would differ between runs and workers."""
    for definition in (statement for statement in module.body if isinstance(statement, ast.FunctionDef)):
        for call in (node for node in ast.walk(definition) if isinstance(node, ast.Call)):
            first, *attributes = ast.unparse(call.func).split(".")
            called = functools.reduce(
                lambda owner, name: getattr(owner, name, None), attributes, namespace.get(first)
            )
            if isinstance(getattr(called, "__self__", None), random.Random | np.random.RandomState):
                raise ValueError(
                    f"line {call.lineno} draws numbers that ignore the seed. Use test.random(number)."
                )


def _explain(error: Exception) -> str:
    """numba's message, without its colours and its account of itself."""
    lines = re.sub(r"\x1b\[\d+m", "", str(error)).splitlines()
    told = (line for line in lines if line.strip() and not line.startswith(("Failed in nopython", "During:")))
    text = re.sub(r"\b(Item|Test)\((?:int64|float64).*\)", lambda found: found[1].lower(), "\n".join(told))
    return "\n".join(text.splitlines()[:14])


@functools.lru_cache(256)
def _compile(file: str, source: bytes, name: str, arguments: tuple[tuple[str, Any], ...]) -> Any:
    linecache.cache[file] = (
        len(source),
        None,
        source.decode(errors="replace").splitlines(keepends=True),
        file,
    )
    namespace: dict[str, Any] = {"__name__": f"thetagrid_rules_{hashlib.sha256(source).hexdigest()[:12]}"}
    module = _needed(ast.parse(source, file), name)
    exec(compile(module, file, "exec"), namespace)
    _refuse_own_randomness(module, namespace)
    for key, value in namespace.items():
        value = getattr(value, "py_func", value)
        if inspect.isfunction(value) and value.__globals__ is namespace:
            namespace[key] = numba.njit(value, forceinline=True, boundscheck=True, error_model="numpy")
    function, (names, argument_types) = namespace[name], zip(*arguments, strict=True)
    if len(inspect.signature(function.py_func).parameters) != len(names):
        raise TypeError(f"it must take exactly ({', '.join(names)}).")
    function.compile(argument_types)
    returned = function.overloads[argument_types].signature.return_type
    if not isinstance(returned, types.Integer | types.Float | types.Boolean):
        raise TypeError(f"it must return a number, or True or False, on every path; it returns {returned}.")
    return function


class UserFunction(Settings):
    file: str
    name: str

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, text: Any) -> Any:
        found = re.fullmatch(r"(.+\.py):(\w+)", text) if isinstance(text, str) else None
        if not found:
            raise ValueError(f'must name a file and a function, such as "rules.py:my_rule"; got {text!r}.')
        return {"file": found[1], "name": found[2]}

    def identity(self, inputs: Inputs) -> dict[str, Any]:
        """The code that the function uses, without comments or layout. Nothing is run."""
        code = ast.unparse(_needed(ast.parse(inputs.source(self.file).data), self.name))
        return {"code": f"{self.name} with source {hashlib.sha256(code.encode()).hexdigest()[:16]}"}

    def compiled(self, inputs: Inputs, arguments: Mapping[str, Any], key: str) -> Any:
        source = inputs.source(self.file).data
        if not inputs.trusted:
            raise SettingError(
                key, f"{self.file} came from a store, and its code has not been allowed to run."
            )
        try:
            defined = [
                node.name for node in ast.parse(source, self.file).body if isinstance(node, ast.FunctionDef)
            ]
            if self.name in defined:
                return _compile(self.file, source, self.name, tuple(arguments.items()))
        except Exception as error:
            cause = (
                f"{self.name} in {self.file} cannot be compiled. {type(error).__name__}: {_explain(error)}"
            )
            raise SettingError(key, cause) from None
        raise SettingError(key, f"{self.file} has no function '{self.name}'. {suggest(self.name, defined)}")


@functools.lru_cache(256)
def _loop_around(make_loop: Callable[[Any], Callable[..., int]], function: Any) -> Callable[..., int]:
    return inline(make_loop(function))


def custom_step(make_loop: Callable[[Any], Callable[..., int]], function: Any, *arguments: Any) -> Step:
    """A step whose loop is compiled around a user's function, which can then be inlined."""
    return Step(_loop_around(make_loop, function), *arguments, keep=False)
