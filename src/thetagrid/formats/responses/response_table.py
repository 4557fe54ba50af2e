"""A wide or long table of responses as persons, items and raw labels, before any bank gives them meaning."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Unpack

import numpy as np
import pandas as pd

from thetagrid.errors import InputError, some
from thetagrid.formats import limits
from thetagrid.formats.banks.keys import option_label
from thetagrid.formats.options import Stated, tell
from thetagrid.formats.tables import cells
from thetagrid.formats.tables.cells import bare, fold, quoted
from thetagrid.formats.tables.table import Table, TableLike, read_table


def _with_id(nouns: str) -> tuple[str, ...]:
    return tuple(noun + ending for noun in nouns.split() for ending in ("", "id"))


PERSON_COLUMNS = ("id", *_with_id("person examinee student candidate respondent participant subject user"))
ITEM_COLUMNS = (*_with_id("item question"), "itemname", "itemcode")
RESPONSE_COLUMNS = (
    *[
        "response",
        "resp",
        "answer",
        "option",
        "category",
        "score",
        "value",
        "choice",
        "rating",
        "correct",
        "outcome",
        "result",
        "points",
    ],
    *["itemresponse", "rawresponse", "scoredresponse", "responsevalue", "itemscore", "scored", "iscorrect"],
)
_NOT_PERSONS = ("total", "totals", "sum", "mean", "average", "key", "answer key")
_BYTES_PER_PERSON = 200


def is_response_role(role: str) -> bool:
    return role in ("person", "item", "response", "weight")


@dataclass(frozen=True)
class ResponseTable:
    table: Table
    persons: np.ndarray
    items: list[str]  # in a wide table, every column without a role
    is_long: bool
    by_position: bool
    # By position in `items`: persons who include all that answered, a code for each, and each code's text.
    coded: Callable[[int], tuple[Any, np.ndarray, list[str]]]
    # By person and position in `items`: the table's row and column.
    place: Callable[[int, int], tuple[int, int]]

    def error(self, person: int, item: int, message: str) -> InputError:
        who = f"person {quoted(self.persons[person])}, item {quoted(self.items[item])}"
        return self.table.error(f"{who}: {message}", *self.place(person, item))

    def report(self, positions: Collection[int], ids: Sequence[str], guessed: Sequence[str] = ()) -> None:
        """Say how the table was read, given which of `items` were taken, and for the items of which ids.

        `guessed` names those that no bank vouches for. They are listed unless they are all of one series.
        """
        table, names = self.table, [self.items[position] for position in positions]
        facts = []
        if self.by_position and table.sheet.separator:
            facts.append(f"took {len(names):,} items by position")
        elif not self.by_position and (
            pairs := [f"{a} for {b}" for a, b in zip(names, ids, strict=True) if a != b]
        ):
            facts.append(f"took the items {some(pairs, 3)}")
        patterns = Counter(map(id_pattern, guessed))
        if len(patterns) > 1 and not self.is_long:
            rarest_first = sorted(guessed, key=lambda name: patterns[id_pattern(name)])
            facts.append(f"took {some([*map(quoted, rarest_first)], 6)} for items")
        if self.is_long and len(names) < len(self.items):
            facts.append(f"left out the items {some(sorted(set(self.items) - set(names)))}")
        used = [] if self.is_long else [self.place(0, position)[1] for position in positions]
        table.report(*facts, used=used)

    def weights(self) -> np.ndarray | None:
        """Each person's weight, if a column has that role."""
        if (column := self.table.roles.get("weight")) is None:
            return None
        values = self.table.numbers(column, required=True)
        person = (
            self.table.ids(self.table.roles["person"], "person")[0]
            if self.is_long
            else np.arange(len(values))
        )
        weights = values[np.unique(person, return_index=True)[1]]
        for is_bad, problem in (
            (values < 0, "is negative"),
            (values != weights[person], "differs from the person's first"),
        ):
            if is_bad.any():
                raise self.table.error(f"the weight {problem}.", int(is_bad.argmax()), column)
        return weights


def read_response_table(
    source: TableLike,
    item_ids: Collection[str] = (),
    *,
    by_position: bool = False,
    weighted: bool = False,
    **stated: Unpack[Stated],
) -> ResponseTable:
    known = {spelling for name in item_ids for spelling in spellings(name)}
    expected = (*PERSON_COLUMNS, *ITEM_COLUMNS, *RESPONSE_COLUMNS, *known)
    table = read_table(source, expected, headerless=_holds_responses if by_position else None, **stated)
    if weighted and "weight" in table.stated_roles:
        table.role("weight")
    if _is_long(table, known):
        return _long(table, by_position)
    if by_position and not table.has_header and table.sheet.separator and len(table.header) > 3:
        first = [column.labels[column.codes[0]] for column in table.columns]
        if first in ([str(start + k) for k in range(len(first))] for start in (0, 1)):
            raise table.error(
                "this could be a header or a person's responses. Begin with a header V1, V2, ...", 0
            )
    return _wide(table, known, by_position or not table.has_header)


def _holds_responses(row: Sequence[str]) -> bool:
    """A header has names, all different. Responses are mostly codes, or else repeat."""
    filled = [cell for cell in row if cell]
    codes = [cell for cell in filled if len(cell) == 1 or cells.is_number(cell) or cells.is_blank(cell)]
    return bool(filled) and (2 * len(codes) >= len(filled) or len(set(filled)) < len(filled))


def _is_long(table: Table, known: set[str]) -> bool:
    """Whether a column names the items, and either another holds the responses or the persons repeat."""
    if table.stated_roles.keys() & {"item", "response"}:
        return True
    names = {bare(name): column for column, name in enumerate(table.header) if fold(name) not in known}
    if names.keys().isdisjoint(ITEM_COLUMNS):
        return False
    repeats = any(not table.is_distinct(names[name]) for name in PERSON_COLUMNS if name in names)
    return repeats or not names.keys().isdisjoint(RESPONSE_COLUMNS)


def read_persons(table: Table, column: int, remedy: str = "") -> np.ndarray:
    persons = table.identifiers(column, "person", remedy)
    for row in (0, len(persons) - 1):
        if fold(persons[row]) in _NOT_PERSONS:
            raise table.error(f"{quoted(persons[row])} is not a person. Remove the row.", row, column)
    return persons


def check_size(table: Table, persons: int, items: int) -> None:
    limits.require_within(table.name, persons, limits.MOST_EXAMINEES, "examinees")
    limits.require_within(table.name, persons * items, limits.MOST_RESPONSES, "examinees × items")
    limits.require_memory(table.name, persons * (2 * items + _BYTES_PER_PERSON))


def _wide(table: Table, known: set[str], by_position: bool) -> ResponseTable:
    check_size(table, len(table), len(table.header))
    items = set(map(bare, known))
    names = [name for name in PERSON_COLUMNS if name not in items]
    if table.role("person", *names, fits=table.is_distinct) is None:
        first = 0 if table.row_names is None else 1
        if first not in table.roles.values() and _names_persons(table, first, known, by_position):
            table.roles["person"] = first
        elif table.row_names is not None:
            table.roles["person"] = table.row_names
    if "person" in table.roles:
        remedy = f" If a row holds one response, say {table.how('item')} and {table.how('response')}."
        persons = read_persons(table, table.roles["person"], remedy)
    else:
        table.refuse_unnamed_ids("person")
        persons = np.fromiter(map(str, range(1, len(table) + 1)), object, len(table))
    taken = {*table.roles.values(), table.row_names}
    columns = [column for column in range(len(table.header)) if column not in taken]
    return ResponseTable(
        table,
        persons,
        [table.header[at] if table.has_header else str(number) for number, at in enumerate(columns, 1)],
        False,
        by_position,
        lambda item: table.filled(columns[item]),
        lambda person, item: (person, columns[item]),
    )


def _names_persons(table: Table, column: int, known: set[str], by_position: bool) -> bool:
    """Whether a column is not named like an item, and has a different value in every row."""
    if column + 1 >= len(table.header) or not table.is_distinct(column):
        return False
    if not table.has_header and not table.sheet.separator:  # an array holds responses alone
        return False
    names = table.header[column + 1 :] if by_position or not known else known
    if table.has_header and id_pattern(table.header[column]) in map(id_pattern, names):
        return False
    # Unless the bank's ids tell, a few different values could as well be responses.
    are_codes = all(len(label) == 1 or cells.is_blank(label) for label in table.coded(column)[1])
    return not are_codes or (bool(known) and not by_position)


def spellings(name: str) -> tuple[str, str]:
    """An item's id, folded: as it is, and as R's read.csv rewrites it for a column name."""
    return fold(name), fold(re.sub(r"[^\w.]", ".", name if name[:1].isalpha() else f"X{name}"))


def id_pattern(name: str) -> str:
    """What the ids of a series share: `Item_07` and `item.8` both give `item#`."""
    return re.sub(r"\d+", "#", re.sub(r"[\W_]", "", name.casefold()))


def _long(table: Table, by_position: bool) -> ResponseTable:
    def is_school_subject(column: int) -> bool:
        return bare(table.header[column]) == "subject" and len(table.columns[column].labels) == 1

    item_column = table.role("item", *ITEM_COLUMNS, required=True)
    response_column = table.role("response", *RESPONSE_COLUMNS, required=True)
    person_column = table.role(
        "person", *PERSON_COLUMNS, fits=lambda at: not is_school_subject(at), required=True
    )
    is_guess = "person" not in table.stated_roles and bare(table.header[person_column]) == "id"
    if is_guess and len(table) > 1 and len(table.header) > 3 and table.is_distinct(person_column):
        raise table.error(
            f"every row has its own value, so this may only number the rows. {table.shown_header()} Say "
            f"{table.how('person')}.",
            column=person_column,
        )
    (person, persons), (item, items) = table.ids(person_column, "person"), table.ids(item_column, "item")
    check_size(table, len(persons), len(items))
    response, labels = table.coded(response_column)
    by_item, ends = np.argsort(item, kind="stable"), np.bincount(item).cumsum()
    _warn_of_lookalikes(table, persons)

    def rows_of(who: int, what: int) -> np.ndarray:
        return np.flatnonzero((person == who) & (item == what))

    pairs = item.astype(np.int64) * len(persons) + person
    if not np.diff(np.sort(pairs)).all():
        row = np.setdiff1d(np.arange(len(table)), np.unique(pairs, return_index=True)[1])[0]
        earlier = table.row_numbers[rows_of(person[row], item[row])[0]]
        who, what = quoted(persons[person[row]]), quoted(items[item[row]])
        raise table.error(f"person {who} already answered item {what} in row {earlier}.", row, item_column)

    def coded(position: int) -> tuple[np.ndarray, np.ndarray, list[str]]:
        rows = by_item[ends[position - 1] if position else 0 : ends[position]]
        codes, used = pd.factorize(response[rows])
        return person[rows], codes, [labels[code] for code in used]

    def place(who: int, what: int) -> tuple[int, int]:
        return int(rows_of(who, what)[0]), response_column

    return ResponseTable(table, np.array(persons, dtype=object), items, True, by_position, coded, place)


def _warn_of_lookalikes(table: Table, persons: list[str]) -> None:
    """In a long table, a slip in one row's id would split a person in two."""
    first_like: dict[str, str] = {}
    pairs = ((first_like.setdefault(id.casefold().rstrip("."), id), id) for id in persons)
    if alike := [f"{quoted(first)} and {quoted(id)}" for first, id in pairs if first != id]:
        tell(
            f"{table.name}: taken for different persons, though their ids are nearly alike: "
            f"{some(alike, 3)}.",
            True,
        )


def missing_test(missing: Sequence[str], table: Table) -> Callable[[str], bool]:
    """Whether a cell is blank or one of the declared codes. In an array, thetagrid's own -1 is one."""
    codes = [*np.ravel(missing), *([-1] if table.name == "the array" else [])]
    declared = {option_label(part.strip()) for code in codes for part in str(code).split(",")}
    return cache(lambda text: cells.is_blank(text) or option_label(text) in declared)
