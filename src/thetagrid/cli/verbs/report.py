from pathlib import Path
from typing import Annotated

import typer

import thetagrid
from thetagrid.cli.analysis_options import ClusterOption
from thetagrid.cli.options import StoreArgument


def command(
    store: StoreArgument,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Default: the store's name, with .html.")
    ] = None,
    scheduler: ClusterOption = None,
) -> None:
    """Write one self-contained page of tables and figures."""
    typer.echo(f"Wrote {thetagrid.report(store, out, scheduler=scheduler)}", err=True)
