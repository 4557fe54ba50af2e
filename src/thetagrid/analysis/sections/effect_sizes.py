"""Which factors matter."""

from thetagrid.analysis import layout
from thetagrid.analysis.anova.effects import LEGEND, analyse, for_people
from thetagrid.analysis.anova.observations import observe_store, store_design
from thetagrid.analysis.content import Results, Section, Table
from thetagrid.errors import DamagedStoreError, InputError

ORDER = 30

_MOST_EFFECTS = 15


def build(results: Results) -> Section | None:
    dataset = results.dataset
    metrics = [name for name in ("rmse", "bias", "mean_items") if layout.has_results(dataset, name)]
    if "mean_items" in metrics and not layout.lengths_vary(dataset):
        metrics.remove("mean_items")
    metrics = [metric for metric in metrics if layout.design_dims(dataset, metric)]
    if not metrics:
        return None
    parts: list[str | Table] = [
        "With many replications nearly every effect is significant, so read the sizes first. Replication is "
        f"the subject and every factor is within, because conditions share random numbers. {LEGEND}"
    ]
    for metric in metrics:
        try:
            observations = observe_store(dataset, metric, store_design(dataset, metric), results.mapper)
            table, notes = analyse(observations, outcomes=len(metrics))
        except DamagedStoreError:
            raise
        except InputError as error:
            parts.append(f"There is no analysis of {metric}. {error}")
            continue
        if len(table) > _MOST_EFFECTS:
            notes.append(f"These are the {_MOST_EFFECTS} largest of {len(table)} effects.")
        table = table.nlargest(_MOST_EFFECTS, "eta2")
        title = f"{layout.short_meaning_of(dataset, metric)}: effects, largest first"
        parts.append(Table(title, table, for_people(table), " ".join(observations.notes + notes)))
    return Section("Effect sizes", parts)
