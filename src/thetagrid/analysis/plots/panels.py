"""A multistage test's panel: who goes where, and what each module measures."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch

from thetagrid.analysis.plots import style

_BOX = {"boxstyle": "round,pad=0.45", "facecolor": "#eaf3fa", "edgecolor": style.COLOURS[0]}
_LABEL = {"boxstyle": "round,pad=0.12", "facecolor": "white", "edgecolor": "none"}


def _percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def diagrams(conditions: Mapping[str, xr.Dataset]) -> Figure:
    """Each condition has the means of its modules' variables."""
    columns = min(len(conditions), 2)
    rows = -(-len(conditions) // columns)
    tallest = max(float(each["module_position"].max()) for each in conditions.values())
    figure = Figure(
        figsize=(6.4 if columns == 1 else 9.5, rows * (0.8 + 0.7 * min(tallest, 10))), layout="constrained"
    )
    for place, (title, means) in enumerate(conditions.items(), 1):
        axis = figure.add_subplot(rows, columns, place)
        axis.set_title(style.wrapped(title, 60), loc="left", fontweight="bold")
        axis.set_ylim(-tallest / 2, tallest / 2)
        _diagram(axis, means)
    return figure


def _diagram(axis: Axes, means: xr.Dataset) -> None:
    names, stage = means["module"].values, means["module_stage"].values.round().astype(int)
    height = means["module_position"].values - (np.bincount(stage)[stage] + 1) / 2
    for name, x, y, share in zip(names, stage, height, means["module_share"].values, strict=True):
        axis.text(
            x,
            y,
            f"{style.wrapped(name, 12)}\n{_percent(share)}",
            ha="center",
            va="center",
            bbox=_BOX,
            zorder=3,
        )
    moves = means["move_share"].sel(next_module=names).values
    for start, end in np.argwhere(~np.isnan(moves)):
        tail, head = np.array([[stage[start], height[start]], [stage[end], height[end]]])
        width = 0.5 + 4 * moves[start, end]
        axis.add_patch(
            FancyArrowPatch(
                tuple(tail),
                tuple(head),
                arrowstyle="-|>",
                mutation_scale=9,
                shrinkA=18,
                shrinkB=22,
                linewidth=width,
                color="#555555",
            )
        )
        # Nearer the tail than the middle, where crossing moves meet.
        x, y = tail + 0.36 * (head - tail)
        axis.text(x, y, _percent(moves[start, end]), ha="center", va="center", fontsize=8, bbox=_LABEL)
    stages = range(1, stage.max() + 1)
    axis.set(xlim=(0.65, stage.max() + 0.35), yticks=[])
    axis.set_xticks(stages, [f"Stage {number}" for number in stages])
    axis.tick_params(length=0, labeltop=True, labelbottom=False, labelcolor="#666666")
    axis.grid(False)
    axis.spines[:].set_visible(False)


def module_information(conditions: Mapping[str, xr.Dataset]) -> Figure:
    figure, axes = style.panels(list(conditions), ["Module information"], "θ")
    handles: dict = {}
    for axis, means in zip(axes[0], conditions.values(), strict=True):
        for name in means["module"].values[: style.MOST_LINES]:
            look = style.series_style([*handles, name].index(name), markers=False)
            (handles[name],) = axis.plot(
                means["ability"], means["module_information"].sel(module=name), **look
            )
    axes[0, 0].set_ylim(bottom=0)
    style.add_legend(figure, handles, "module")
    return figure
