"""`python -m thetagrid.runner.credentials FILE` makes a private key and certificate for a whole cluster."""

import os
import sys

from distributed import Security


def write_credentials(path: str) -> None:
    """The one file serves as authority, certificate and key. Only its owner can read it."""
    security = Security.temporary()
    with open(path, "x", encoding="ascii", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(security.tls_ca_file + security.tls_worker_key)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        write_credentials(sys.argv[1])
    except FileExistsError:
        print(f"{sys.argv[1]} exists, and is kept.", file=sys.stderr)
