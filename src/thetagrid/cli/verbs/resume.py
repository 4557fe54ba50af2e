from typing import Any

import thetagrid
from thetagrid.cli.options import StoreArgument, TrustOption
from thetagrid.cli.run_options import with_run_options


@with_run_options
def command(store: StoreArgument, trust: TrustOption = False, **keywords: Any) -> None:
    """Go on with a sweep, from its store alone."""
    thetagrid.resume(store, trust=trust, **keywords)
