"""Arguments and options for reading banks and responses."""

from pathlib import Path
from typing import Annotated

import typer

BankArgument = Annotated[Path, typer.Argument(metavar="BANK", help="A file of item parameters.")]
ResponsesArgument = Annotated[
    Path, typer.Argument(metavar="RESPONSES", help="A file of responses, wide or long.")
]
ScalingOption = Annotated[
    float | None,
    typer.Option("--D", "-D", metavar="D", help="The bank's scaling constant: 1 (logistic) or 1.7 (normal)."),
]
LayoutOption = Annotated[
    str | None,
    typer.Option(
        "--layout",
        metavar="NAME",
        help="The bank's layout, where its header leaves a doubt: "
        "native, plain, mirt, mirt-irtpars, catr, testdesign, irtq or flexmirt.",
    ),
]
BankModelOption = Annotated[
    str | None,
    typer.Option(
        "--model", metavar="MODEL", help="The model of items whose rows do not say: GRM, or 'GRM,Q7=GPCM'."
    ),
]
MissingOption = Annotated[
    list[str] | None,
    typer.Option("--missing", metavar="CODE", help="A code for no answer, beside empty and NA. Repeats."),
]
CodingOption = Annotated[
    str | None,
    typer.Option(
        "--coding",
        metavar="NAME",
        help="How responses are written: from-0 (the default), from-1 or letters. Items with options are "
        "read by those, unless this is 'categories'.",
    ),
]
