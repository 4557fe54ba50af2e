"""What users state about their files, which file each statement is for, and how messages spell it."""

import codecs
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, Token
from typing import Any, TypedDict

from thetagrid.errors import InputError, on_command_line, option

_fixes: ContextVar[set[str] | None] = ContextVar("fixes", default=None)  # set while an experiment reads
_accepted = ContextVar("accepted", default=False)


class Stated(TypedDict, total=False):
    """The arguments that every reader of a table takes."""

    columns: Mapping[str, str] | None  # by role: a column's name, or its number from 1
    ignore: Sequence[str]  # names of columns, in which * stands for anything
    encoding: str | None
    spell: Callable[[str], str]  # what the user writes before a role, or with "" a name, to mean this table


def listed(names: str | Iterable[Any] | None) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in (() if names is None else names)]


def share(
    columns: Mapping[str, str] | None,
    ignore: Sequence[str],
    encoding: str | Sequence[str] | None,
    **has_role: Callable[[str], bool],
) -> list[Stated]:
    """A command's options for each of its tables. `bank:` before a role, name or encoding picks the table.

    Otherwise a role is for the tables that have it, a name to ignore for the last, and an encoding for all.
    """
    last = [*has_role][-1]

    def split(text: str) -> tuple[str, str]:
        table, _, rest = text.partition(":")
        return (table, rest) if table in has_role and rest else ("", text)

    def owners(role: str) -> list[str]:
        return [table for table, has in has_role.items() if role and has(role.lower())] or [last]

    if len(encodings := dict(map(split, listed(encoding)))) < len(listed(encoding)):
        raise InputError(f"{option('encoding')} is given twice. Begin each with its table: {last}:cp1251.")
    if not isinstance(columns, Mapping | None):
        raise InputError("columns gives each role's column, as in {'id': 'code'}.")
    roles = [(*split(text), name) for text, name in (columns or {}).items()]

    def part(own: str) -> Stated:
        return Stated(
            columns={role: name for at, role, name in roles if own in ([at] if at else owners(role))},
            ignore=[name for at, name in map(split, listed(ignore)) if (at or last) == own],
            encoding=encodings.get(own, encodings.get("")),
            spell=lambda role: f"{own}:" * (owners(role) != [own]),
        )

    return list(map(part, has_role))


def known_encoding(name: str | None) -> str | None:
    """Python's own name for it. A byte-order mark needs no mention."""
    try:
        return name and codecs.lookup(name).name.removesuffix("-sig")
    except LookupError:
        raise InputError(f"{option('encoding', name)}: no such encoding. Try utf-8, cp1251 or gbk.") from None


def column_option(role: str, name: str) -> str:
    """How the caller says that a column plays a role."""
    if _fixes.get() is not None:
        key = f'"{role}"' if ":" in role else role
        return f'columns = {{ {key} = "{name}" }}'
    pair = f"{role}={name}"
    return option("columns", _word(pair) if on_command_line.get() else {role: name}, "column")


def list_option(name: str, value: str) -> str:
    """How the caller gives one value of an option that repeats."""
    return option(name, _word(value) if on_command_line.get() else [value])


def _word(text: str) -> str:
    return f'"{text}"' if set(text) & set(" ()&|;<>*'") else text


@contextmanager
def for_experiment(accepted: bool) -> Iterator[set[str]]:
    """Messages name an experiment's keys, and the fixes that bear on what is read gather in a set."""
    fixes: set[str] = set()
    tokens: list[Token] = [_fixes.set(fixes), on_command_line.set(False), _accepted.set(accepted)]
    try:
        yield fixes
    finally:
        for token in tokens:
            token.var.reset(token)


def note_fix(name: str, applies: bool = True) -> None:
    """Record that release 0.1.0 gave this file another meaning, so that cells stored by it are stale."""
    if applies and (fixes := _fixes.get()) is not None:
        fixes.add(name)


def was_accepted() -> bool:
    """Whether the file has been read before, perhaps into a store by a release that refused less."""
    return _accepted.get()


def tell(message: str, is_warning: bool = False) -> None:
    if not was_accepted():
        logging.getLogger("thetagrid").log(logging.WARNING if is_warning else logging.INFO, message)
