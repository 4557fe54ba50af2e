import thetagrid
from thetagrid.cli.options import Format, FormatOption, StoreArgument, show


def command(store: StoreArgument, format: FormatOption = Format.table) -> None:
    """Count a store's done, missing and failed cells."""
    show(thetagrid.status(store), format)
