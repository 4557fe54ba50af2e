"""Which thetagrid this is."""

import functools
import hashlib
from pathlib import Path

__version__ = "0.2.1"


@functools.cache
def fingerprint() -> str:
    """Tells releases apart, and also checkouts that call themselves the same release."""
    package = Path(__file__).parent
    names = sorted(path.relative_to(package).as_posix() for path in package.rglob("*.py"))
    sources = b"".join((package / name).read_bytes().replace(b"\r\n", b"\n") for name in names)
    return f"thetagrid {__version__} (source {hashlib.sha256(sources).hexdigest()[:10]})"
