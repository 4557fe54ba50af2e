import thetagrid
from thetagrid.cli.options import ExperimentArgument, Format, FormatOption, show
from thetagrid.cli.run_options import ReplicationsOption, StoreOption


def command(
    file: ExperimentArgument,
    store: StoreOption = None,
    replications: ReplicationsOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Validate an experiment, and estimate its time and store size."""
    show(thetagrid.check(file, store, replications=replications), format)
