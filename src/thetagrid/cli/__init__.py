"""The command line. Each module of `verbs` is one command, a thin call to a public function."""

import importlib
import logging
import pkgutil
import sys

import typer

import thetagrid
from thetagrid.cli import verbs
from thetagrid.errors import ThetagridError


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"thetagrid {thetagrid.__version__}")
        raise typer.Exit


def _root(
    version: bool = typer.Option(False, "--version", callback=_print_version, help="Print the version."),
) -> None:
    """Simulation studies of adaptive and multistage tests. Start with: thetagrid init starter"""


def build_app() -> typer.Typer:
    # Rich help would double the time that --help takes.
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for module in pkgutil.iter_modules(verbs.__path__):
        command = importlib.import_module(f"{verbs.__name__}.{module.name}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=module.name)
        else:
            app.command(module.name)(command)
    return app


def main(arguments: list[str] | None = None) -> None:
    messages = logging.StreamHandler(sys.stderr)
    logger = logging.getLogger("thetagrid")
    logger.addHandler(messages)
    logger.setLevel(logging.INFO)
    try:
        build_app()(arguments, prog_name="thetagrid")
    except (ThetagridError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(getattr(error, "exit_code", 2))
    finally:
        logger.removeHandler(messages)
