"""Settings that name files of tables, and say how to read them."""

from collections.abc import Callable, Hashable, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator

from thetagrid.formats.options import Stated, for_experiment, share
from thetagrid.layout import label_text
from thetagrid.simulation.context import Context
from thetagrid.simulation.settings import HASHABLE, Settings

Text = Annotated[str, BeforeValidator(label_text)]
Texts = Annotated[
    tuple[Text, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


class ReadsTables(Settings):
    columns: Annotated[Mapping[str, Text], HASHABLE] | None = None
    """The column of each role that the header leaves in doubt, as in `{ id = "item.num" }`."""
    ignore: Texts = ()
    """Columns to leave out. In a name, `*` stands for anything."""
    encoding: Texts = ()
    """That of the files' text, if it is not UTF-8, UTF-16 or Windows-1252."""

    def shared_among(self, **has_role: Callable[[str], bool]) -> list[Stated]:
        """These settings for each of several tables: see `share`."""
        return share(self.columns, self.ignore, self.encoding, **has_role)

    def stated(self) -> dict[str, Any]:
        """How a file is read counts through what is read."""
        return {key: value for key, value in super().stated().items() if key not in ReadsTables.model_fields}

    def identity(self, context: Context) -> dict[str, Any]:
        whole = super().identity(context)
        return {key: value for key, value in whole.items() if key not in ReadsTables.model_fields}


def read_once[Value](context: Context, key: Hashable, read: Callable[[], Value]) -> tuple[Value, set[str]]:
    """What `read` gives, and the fixes that bear on it. Workers and stores make no comment."""

    def with_fixes() -> tuple[Value, set[str]]:
        with for_experiment(accepted=context.is_from_store or key in context.inputs.described) as fixes:
            found = read()
        context.inputs.described.add(key)
        return found, fixes

    return context.cache.remember(("read", key), with_fixes)
