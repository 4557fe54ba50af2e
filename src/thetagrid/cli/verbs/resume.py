import thetagrid
from thetagrid.cli.options import StoreArgument, TrustOption
from thetagrid.cli.run_options import ReplicationsOption, SchedulerOption, WorkersOption


def command(
    store: StoreArgument,
    replications: ReplicationsOption = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    trust: TrustOption = False,
) -> None:
    """Go on with a sweep, from its store alone."""
    thetagrid.resume(store, replications=replications, workers=workers, scheduler=scheduler, trust=trust)
