"""The most that an input file may hold."""

from thetagrid.errors import InputError

MOST_BYTES = 1_000_000_000
# A workbook's cells become Python objects, at about ten times the memory of a text file's.
MOST_WORKBOOK_BYTES = 400_000_000
MOST_ITEMS = 100_000
MOST_COLUMNS = MOST_ITEMS + 1_000
MOST_CATEGORIES = 100  # responses are int8
MOST_EXAMINEES = 10_000_000
MOST_RESPONSES = 1_000_000_000
LARGEST_PARAMETER = 1e6


def require_within(place: str, count: int, most: int, what: str) -> None:
    if count > most:
        raise InputError(f"{place}: {count:,} {what}, and the limit is {most:,}.")
