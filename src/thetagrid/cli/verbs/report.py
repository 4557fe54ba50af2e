from pathlib import Path
from typing import Annotated, Any

import typer

import thetagrid
from thetagrid.cli.analysis_options import with_cluster_options
from thetagrid.cli.options import StoreArgument


@with_cluster_options
def command(
    store: StoreArgument,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Default: the store's name, with .html.")
    ] = None,
    **joining: Any,
) -> None:
    """Write one self-contained page of tables and figures."""
    typer.echo(f"Wrote {thetagrid.report(store, out, **joining)}", err=True)
