"""Finding the header among a file's first rows, which may begin with titles and notes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from thetagrid.formats.cells import fold

ROWS_SEARCHED = 100


@dataclass(frozen=True)
class Expected:
    """What a caller knows of the table it wants."""

    names: frozenset[str]  # folded
    headerless: Callable[[Sequence[str]], bool] | None
    short_rows: bool

    def matches(self, row: Sequence[str]) -> int:
        return len(self.names.intersection(map(fold, row)))

    def is_data(self, row: Sequence[str]) -> bool:
        return self.headerless is not None and self.headerless([cell.strip() for cell in row])


def filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def find_start(rows: Sequence[Sequence[str]], expected: Expected) -> int:
    """The row with the most expected names, or else the first that is too full to be a title."""
    matches = [expected.matches(row) for row in rows]
    if max(matches) < 2:
        for position, row in enumerate(rows):
            if expected.is_data(row):
                return position
    if max(matches):
        return matches.index(max(matches))
    # R leaves the first name of a header empty.
    counts = [filled(row) + (filled(row[:2]) == 1 and not row[0].strip()) for row in rows]
    return next(position for position, count in enumerate(counts) if 2 * count > max(counts))
