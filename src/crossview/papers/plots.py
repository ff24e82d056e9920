"""A rebuilt table's curves, with the published figures as points."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from crossview.papers.comparison import RebuiltTable
from crossview.papers.layout import CMC, SETS, Plot, Row

#: Ten strong colours, then their ten pale forms.
_COLOURS = [colormaps["tab20"](number) for number in (*range(0, 20, 2), *range(1, 20, 2))]
_MARKERS = "osD^v"
_HOLLOW: dict[str, Any] = {"markersize": 5.5, "fillstyle": "none", "markeredgewidth": 1.2}
_PANEL_WIDTH, _PANEL_HEIGHT, _LEGEND_WIDTH = 4.8, 3.8, 2.0


def _published_points(rebuilt: RebuiltTable, row: Row, protocol: str, plot: Plot) -> list[tuple[int, float]]:
    prefix, is_named, suffix = plot.score_name.partition("{}")
    return [
        (int(cell.column.score.removeprefix(prefix).removesuffix(suffix)), cell.published)
        for cell in rebuilt.cells(row)
        if is_named and cell.column.protocol == protocol and cell.published is not None
    ]


def _draw_panel(axes: Axes, rebuilt: RebuiltTable, protocol: str, plot: Plot) -> dict[str, Line2D]:
    """Returns each row's line for the legend."""
    # The rows that are measured take the strong colours.
    rows, lines = sorted(rebuilt.table.rows, key=lambda row: not row.method), {}
    for number, row in enumerate(rows):
        colour, curve = _COLOURS[number % len(_COLOURS)], rebuilt.curve(row, protocol, plot.curve)
        points = _published_points(rebuilt, row, protocol, plot)
        style = {"color": colour, "marker": _MARKERS[number % len(_MARKERS)] if points else "", **_HOLLOW}
        if points:
            # Beside a real curve, a straight line between two quoted ranks would understate those in between.
            joined = "none" if protocol in rebuilt.sets else ":"
            (lines[row.name],) = axes.plot(*np.transpose(points), linestyle=joined, zorder=3, **style)
        if curve is not None:
            axes.plot(*curve.T, color=colour)
            lines[row.name] = Line2D([], [], **style)
    axes.set(xlabel=plot.x_label, ylabel=plot.y_label, title=SETS[protocol])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    if plot == CMC:
        axes.set_xticks([1, 5, 10, 15, 20])
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    return lines


def has_figure(rebuilt: RebuiltTable) -> bool:
    """Without data there is a figure only where the paper quotes enough ranks to draw one."""
    return bool(_drawn_protocols(rebuilt))


def _drawn_protocols(rebuilt: RebuiltTable) -> list[str]:
    table = rebuilt.table
    return [
        protocol
        for protocol in table.protocols
        if any(
            protocol in rebuilt.sets or len(_published_points(rebuilt, table.rows[0], protocol, plot)) > 1
            for plot in table.plots
        )
    ]


def table_figure(rebuilt: RebuiltTable) -> Figure:
    """One panel per plot and set. Ours are solid lines, and the published figures hollow points."""
    protocols, plots = _drawn_protocols(rebuilt), rebuilt.table.plots
    shape = (len(plots), len(protocols)) if len(protocols) > 1 else (1, len(plots))
    height = max(_PANEL_HEIGHT * shape[0], 0.25 * len(rebuilt.table.rows) + 1)
    figure = Figure(figsize=(_PANEL_WIDTH * shape[1] + _LEGEND_WIDTH, height), layout="constrained")
    panels = iter(figure.subplots(*shape, squeeze=False).flat)
    lines: dict[str, Line2D] = {}
    for plot in plots:
        for protocol in protocols:
            lines |= _draw_panel(next(panels), rebuilt, protocol, plot)
    legend = {row.name: lines[row.name] for row in rebuilt.table.rows if row.name in lines}
    if any(row.published for row in rebuilt.table.rows):
        legend[" "] = Line2D([], [], linestyle="none")
        if rebuilt.is_measured:
            legend["ours"] = Line2D([], [], color="black")
        legend["published"] = Line2D([], [], color="black", linestyle="none", marker="o", **_HOLLOW)
    figure.legend(legend.values(), legend.keys(), loc="outside right center", frameon=False, fontsize="small")
    return figure
