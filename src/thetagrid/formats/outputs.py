"""Guards on the files that commands write."""

import os
from pathlib import Path

from thetagrid.errors import InputError


def refuse_to_overwrite(out: str | os.PathLike, *inputs: object) -> None:
    """Raise if `out` is one of the `inputs` that are files, by any name."""
    files = [Path(source) for source in inputs if isinstance(source, str | os.PathLike)]
    if Path(out).exists() and any(file.exists() and file.samefile(out) for file in files):
        raise InputError(f"{out}: this is an input, and writing would destroy it. Choose another name.")
