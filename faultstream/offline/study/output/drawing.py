"""Draws the charts of the `faultstream study` report as inline SVG that follows the light or dark theme.

Each public function returns the SVG, or an empty string if it is given nothing to draw.
"""

import io
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from faultstream.detectors.registry import CLOCK

# Matplotlib cannot use CSS variables, so it draws in placeholder colours that `_restyle` replaces with them.
_INK, _QUIET, _RULE = "#000001", "#000002", "#000003"
_SERIES = tuple(f"#00001{index}" for index in range(6))
_CSS_VARIABLES = {_INK: "ink", _QUIET: "quiet", _RULE: "rule"} | {
    colour: f"series-{index}" for index, colour in enumerate(_SERIES)
}
_MARKERS = "oDs^vP"
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "text.color": _INK,
    "font.size": 9,
    "axes.facecolor": "none",
    "axes.edgecolor": _RULE,
    "axes.labelcolor": _QUIET,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "grid.color": _RULE,
    "xtick.color": _RULE,
    "xtick.labelcolor": _QUIET,
    "ytick.labelcolor": _INK,
    "ytick.left": False,
    "legend.frameon": False,
}
_WIDTH_IN = 5.8
_MAX_LABEL_CHARS = 32
_MAX_DOTS = 60
"""The most dots in one row. More would only make the page larger."""
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class Estimate(NamedTuple):
    """A value with its 95% interval. None stands for undefined."""

    value: float | None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class ChartAxis:
    """The axis along which a chart's values lie."""

    label: str
    logarithmic: bool = False
    whole: bool = False
    """Whether ticks fall only on whole numbers."""
    limits: tuple[float, float] | None = None
    marks: tuple[tuple[float, str], ...] = ()
    """Values to compare with, such as chance, each with its name."""


def distributions(rows: Mapping[str, Mapping[str, Sequence[float]]], axis: ChartAxis) -> str:
    """Draw a row of values for each name and series: dots, a box between the quartiles and the median."""
    rows = {label: row for label, row in rows.items() if any(row.values())}
    rows = {label: {name: own for name, own in row.items() if own} for label, row in rows.items()}
    if not rows:
        return ""
    series = list(dict.fromkeys(name for row in rows.values() for name in row))
    colours = dict(zip(series, cycle(_SERIES)))
    lane = 0.76 / len(series)

    def draw(axes: Axes) -> None:
        for position, (label, row) in enumerate(rows.items()):
            for name, values in row.items():
                y = position - 0.38 + lane * (series.index(name) + 0.5)
                _box_plot(axes, values, y, 0.8 * lane, _QUIET if label == CLOCK else colours[name])
        _lay_out_rows(axes, list(rows), axis)
        if any(series):
            _legend(axes, {name: Line2D([], [], color=colours[name], linewidth=5) for name in series})

    return _svg(draw, 0.8 + len(rows) * (0.2 + 0.08 * len(series)), repr((rows, axis)))


def intervals(rows: Mapping[str, Estimate], axis: ChartAxis) -> str:
    """Draw a row for each estimate: a dot, and a line that spans its interval."""
    rows = {label: estimate for label, estimate in rows.items() if estimate.value is not None}

    def draw(axes: Axes) -> None:
        for y, (label, (value, low, high)) in enumerate(rows.items()):
            colour = _QUIET if label == CLOCK else _SERIES[0]
            if low is not None and high is not None:
                axes.plot([low, high], [y, y], color=colour, linewidth=2, marker="|", markersize=7)
            axes.plot(np.array([value]), [y], "o", color=colour, markersize=6)
        _lay_out_rows(axes, list(rows), axis)

    return _svg(draw, 0.8 + 0.28 * len(rows), repr((rows, axis))) if rows else ""


def curves(bundles: Mapping[str, Sequence[Sequence[float]]], x_label: str, y_label: str) -> str:
    """Draw each named group of curves as its median curve, in a band between its quartiles."""

    def draw(axes: Axes) -> None:
        lines = {}
        for (name, bundle), colour, marker in zip(bundles.items(), cycle(_SERIES), cycle(_MARKERS)):
            steps = range(1, max(map(len, bundle)) + 1)
            reached = ([curve[step - 1] for curve in bundle if step <= len(curve)] for step in steps)
            low, middle, high = np.transpose([np.percentile(each, [25, 50, 75]) for each in reached])
            axes.fill_between(steps, low, high, color=colour, alpha=0.09, linewidth=0)
            [lines[name]] = axes.plot(steps, middle, color=colour, marker=marker, markersize=4)
        axes.set(xlabel=x_label, ylabel=y_label, ylim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.grid(axis="y")
        _legend(axes, lines)

    return _svg(draw, 3.2, repr(bundles)) if bundles else ""


def _box_plot(axes: Axes, values: Sequence[float], y: float, height: float, colour: str) -> None:
    low, middle, high = np.percentile(values, [25, 50, 75])
    dots = np.quantile(values, np.linspace(0, 1, min(len(values), _MAX_DOTS)), method="nearest")
    # Steps of the golden ratio scatter the dots evenly without a random generator.
    offsets = (0.5 + np.arange(len(dots)) * _GOLDEN_RATIO) % 1 - 0.5
    top, bottom = y - height / 2, y + height / 2
    axes.fill([low, high, high, low], [top, top, bottom, bottom], color=colour, alpha=0.2, linewidth=0)
    scattered = y + 0.8 * height * offsets
    axes.plot(dots, scattered, "o", color=colour, alpha=0.5, markersize=2.6, markeredgewidth=0)
    axes.plot([middle, middle], [top, bottom], color=colour, linewidth=2.2, solid_capstyle="butt")


def _lay_out_rows(axes: Axes, labels: Sequence[str], axis: ChartAxis) -> None:
    axes.set_yticks(range(len(labels)), [_shorten(label) for label in labels])
    axes.set(xlabel=axis.label, ylim=(len(labels) - 0.5, -0.5))
    axes.grid(axis="x")
    for y in range(0, len(labels), 2):
        axes.axhspan(y - 0.5, y + 0.5, color=_QUIET, alpha=0.05, linewidth=0)
    for value, name in axis.marks:
        axes.axvline(value, color=_QUIET, linewidth=1, linestyle=(0, (4, 3)))
        above = axes.get_xaxis_transform()
        axes.text(value, 1.01, name, color=_QUIET, ha="center", va="bottom", transform=above)
    # Within one power of ten, a logarithmic axis might have no labelled tick at all.
    if axis.logarithmic and 0 < 10 * axes.dataLim.xmin < axes.dataLim.xmax:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
    if axis.whole:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if axis.limits:
        axes.set_xlim(axis.limits)


def _legend(axes: Axes, lines: Mapping[str, Line2D]) -> None:
    labels = [_shorten(name) for name in lines]
    columns = max(1, 80 // (4 + max(map(len, labels))))
    spacing = {"ncols": columns, "handlelength": 1, "columnspacing": 1.2}
    axes.figure.legend(list(lines.values()), labels, loc="outside upper center", **spacing)


def _shorten(label: str) -> str:
    label = "".join(char if char.isprintable() else "?" for char in label)
    return label if len(label) <= _MAX_LABEL_CHARS else f"{label[: _MAX_LABEL_CHARS - 1]}…"


def _svg(draw: Callable[[Axes], None], height_in: float, content: str) -> str:
    text = io.StringIO()
    # Salting with the content keeps ids repeatable, yet different between the charts of one page.
    with matplotlib.rc_context({**_STYLE, "svg.hashsalt": content}), warnings.catch_warnings():
        # Glyphs that Matplotlib's font lacks do not matter, since the browser renders the text.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(_WIDTH_IN, height_in), layout="constrained", frameon=False)
        draw(figure.add_subplot())
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = text.getvalue()
    svg = svg[svg.index("<svg") :]
    # Inside a page, the SVG's style sheet would apply to everything, and the ids of its groups would repeat.
    svg = re.sub(r'<style.*?</style>| xmlns(:\w+)?="[^"]*"| id="[\w.]+_\d+"', "", svg, flags=re.DOTALL)
    return re.sub(r"<[^>]+>", lambda tag: _restyle(tag[0]), re.sub(r"\s*\n\s*", " ", svg))


def _restyle(tag: str) -> str:
    tag = re.sub(r"font-family: [^;\"]*;?", "", tag)
    tag = re.sub(r"(\.\d\d)\d+", r"\1", tag)
    return re.sub(r"(?<=: )#0000\d\d", lambda colour: f"var(--{_CSS_VARIABLES.get(colour[0], 'ink')})", tag)
