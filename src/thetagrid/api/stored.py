"""An experiment in a store: putting it there, and getting it back."""

import json
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import thetagrid
from thetagrid.errors import InputError
from thetagrid.experiment.changes import changes
from thetagrid.experiment.experiment import Experiment
from thetagrid.simulation.design import NUMERICS
from thetagrid.simulation.inputs import Inputs
from thetagrid.store import growth
from thetagrid.store.files import exclusive
from thetagrid.store.snapshot import Snapshot, StoreLike
from thetagrid.store.writer import Writer

_LIBRARIES = ("numpy", "scipy", "numba", "pandas", "xarray", "zarr", "dask", "distributed")
_MOST_CHANGES_SHOWN = 12


def stored_experiment(store: StoreLike | Snapshot, replications: int | None = None) -> Experiment:
    """The experiment that a store holds, with its input files. This runs none of its code."""
    snapshot = store if isinstance(store, Snapshot) else Snapshot(store)
    document = json.loads(snapshot.attributes["experiment"])
    if replications is not None:
        document["replications"] = replications
    return Experiment(document, Inputs(files=snapshot.input_files(), trusted=False), str(snapshot.path))


def _versions() -> str:
    own = {"thetagrid": thetagrid.__version__, "python": platform.python_version()}
    return json.dumps(own | {name: version(name) for name in _LIBRARIES})


def _contents(experiment: Experiment, old: Snapshot | None) -> growth.Contents:
    layout = experiment.layout
    replications = max(experiment.replications, old.arrays["done"].shape[-1] if old else 0)
    attributes = {
        "thetagrid_numerics": NUMERICS,
        "title": experiment.header.title,
        "study": experiment.header.study,
        "kind": "+".join(sorted({condition.design.kind for condition in experiment.conditions})),
        "seed": experiment.seed,
        "experiment": json.dumps({**experiment.document, "replications": replications}),
        "versions": old.attributes["versions"] if old else _versions(),
    }
    factors = {factor.name: factor.labels for factor in experiment.factors}
    return growth.Contents(factors, replications, layout, attributes, experiment.inputs.files)


def _refuse_changes(experiment: Experiment, snapshot: Snapshot) -> None:
    elsewhere = "name a new store with --store"
    if snapshot.attributes["thetagrid_numerics"] != NUMERICS:
        release = json.loads(snapshot.attributes["versions"])["thetagrid"]
        raise InputError(
            f"{snapshot.path} was computed by thetagrid {release}, whose numbers differ from this release's. "
            f"It can still be read. To add to it, install thetagrid {release}; otherwise {elsewhere}."
        )
    earlier = stored_experiment(snapshot)
    experiment.inputs.adopt_derived(earlier.inputs.files)
    experiment.layout  # noqa: B018  Reports the experiment's own errors first, and reads its files.
    if found := changes(earlier, experiment):
        listed = "".join(f"  {change}\n" for change in found[:_MOST_CHANGES_SHOWN])
        raise InputError(
            f"{snapshot.path} holds the results of a different experiment:\n{listed}"
            f"A store can only gain replications and levels. Undo the change, or {elsewhere}."
        )


@contextmanager
def store_for(experiment: Experiment, path: Path) -> Iterator[Writer]:
    """Create or extend the store, and hold its lock."""
    if growth.is_vacant(path):
        growth.create(path, _contents(experiment, None))
    try:
        Snapshot(path)  # before the lock, which would leave a file in a folder that is not ours
    except InputError as error:
        raise InputError(f"{error} Nothing was written. Name another place with --store.") from None
    with exclusive(path):
        snapshot = Snapshot(path)
        _refuse_changes(experiment, snapshot)
        contents = _contents(experiment, snapshot)
        growth.grow(snapshot, contents)
        yield Writer(Snapshot(path), contents.factors)
