"""What an MST condition stores, beside the summaries that every kind of test has."""

import functools

from thetagrid.layout import Variable

MEANINGS = {
    "examinees": "Examinees",
    "method1": "Method 1 reliability, 1 - mean[1 / I(estimate)] / var(estimate)",
    "method1_pooled": "Method 1 reliability over all panels that share the module",
    "method1_extended": "Method 1 extended, from the modules' reliabilities within a panel",
    "method1_extended_pooled": "Method 1 extended, from the modules' reliabilities over panels",
    "method2": "Method 2 reliability of the number-correct score, by exact integration",
    "method2_dimitrov": "Method 2 reliability, by Dimitrov's approximation",
    "method2_examinees": "Method 2 reliability over the examinees' own distribution",
    "marginal": "Marginal reliability, the mean of I / (I + 1/σ²)",
    "empirical": "Empirical reliability, var(estimate) / (var(estimate) + mean SE²)",
    "empirical_t_as_x": "Empirical reliability, 1 - mean SE² / var(estimate)",
    "true_reliability": "Squared correlation of estimates with true θ",
    "retest_reliability": "Correlation of estimates from two sittings",
    "accuracy_rudner": "Classification accuracy, estimated from θ and SE",
    "consistency_rudner": "Classification consistency, estimated from θ and SE",
    "accuracy": "Share of examinees classified correctly",
    "pass_rate": "Share of examinees who pass",
    "consistency": "Share of examinees with the same decision at two sittings",
}
# The estimates of the section's reliability, each of which is set against the true one.
METHODS = (
    "method1",
    "method1_extended",
    "method1_extended_pooled",
    "method2",
    "method2_dimitrov",
    "method2_examinees",
    "marginal",
    "empirical",
    "empirical_t_as_x",
)
_DIMS = {"section": (), "panel": ("panel",), "route": ("panel", "route"), "module": ("panel", "module")}

NEEDING_TRUTH = [
    prefix + name for prefix in ("", "panel_", "route_") for name in ("true_reliability", "accuracy")
]
OTHERS = (
    Variable("reliability_error", "Coefficient minus the true reliability", ("coefficient",)),
    Variable("reliability_rmse", "Root mean squared error of the coefficient", ("coefficient",), "rms"),
    Variable("conditional_sem", "Standard deviation of the errors at this θ", ("theta",), "rms"),
    Variable("route_share", "Share of examinees who took this route", ("route",)),
    Variable("module_share", "Share of examinees who took this module", ("module",)),
    Variable("move_share", "Share of examinees who made this move", ("module", "next_module")),
    Variable("module_stage", "The module's stage", ("module",)),
    Variable("module_position", "The module's place in its stage, from the easiest", ("module",)),
    Variable("module_information", "Module information, averaged over panels", ("module", "ability")),
)
PERSON_PLACES = (
    Variable("person_panel", "The panel's place in the section, from 1", ("person",)),
    Variable("person_route", "The route's place among the condition's routes, from 1", ("person",)),
)


def variable_name(level: str, coefficient: str) -> str:
    return coefficient if level == "section" else f"{level}_{coefficient}"


@functools.cache
def coefficient_variables(pass_mark: bool, retest: bool) -> tuple[Variable, ...]:
    optional = dict.fromkeys(("pass_rate", "accuracy", "accuracy_rudner", "consistency_rudner"), pass_mark)
    optional |= {"retest_reliability": retest, "consistency": retest and pass_mark}
    of_groups = [*METHODS, "true_reliability", *(name for name, wanted in optional.items() if wanted)]
    names = {
        "section": of_groups,
        "panel": ["examinees", *of_groups],
        "route": ["examinees", *of_groups],
        "module": ["examinees", "method1", "method1_pooled", "method2", "marginal"],
    }
    return tuple(
        Variable(
            variable_name(level, name),
            MEANINGS[name] + (f", by {level}" if _DIMS[level] else ""),
            _DIMS[level],
        )
        for level in names
        for name in names[level]
    )
