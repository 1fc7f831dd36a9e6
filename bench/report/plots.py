"""The three pictures."""

import io
import math

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, NullLocator

from .analysis import Cost
from .results import Choices

# Okabe and Ito's colours, which most colour-blind readers can tell apart.
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#000000"]
MARKERS = "osD^v"
LIBRARIES = {
    "heed": "Heed",
    "sdpa": "PyTorch SDPA",
    "flex": "FlexAttention",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
}
WIDTH = 9.0

matplotlib.rcParams.update(
    {
        "axes.axisbelow": True,
        "axes.spines.right": False,
        "axes.spines.top": False,
        "figure.constrained_layout.use": True,
        "grid.color": "#e4e4e4",
        "legend.frameon": False,
        "svg.hashsalt": "heed",  # the same figures give the same file
        "text.parse_math": False,  # a name may hold a dollar sign
    }
)


def figure_text(number: float) -> str:
    """Return a number to three significant digits or more, with no exponent."""
    digits = 2 - math.floor(math.log10(number)) if 0 < number < math.inf else 0
    return f"{number:.{max(digits, 0)}f}"


def render(figure: Figure, form: str) -> bytes:
    """Return a figure as "svg" or "png"."""
    picture = io.BytesIO()
    figure.savefig(picture, format=form, dpi=130, metadata={"Date": None, "Creator": None})
    return picture.getvalue()


def stage_costs(costs: list[Cost]) -> Figure:
    """Draw a bar from 1 to each choice's median ratio, and a dot for each of its ratios."""
    figure = Figure((WIDTH, 0.9 + 0.36 * len(costs)))
    axes = figure.subplots()
    slots = list(dict.fromkeys(cost.slot for cost in costs))
    for row, cost in enumerate(costs):
        colour = COLOURS[slots.index(cost.slot) % len(COLOURS)]
        axes.barh(row, cost.usual - 1, left=1, height=0.6, color=colour, alpha=0.7)
        axes.plot(cost.ratios, [row] * len(cost.ratios), ".", color="#222222")
        axes.text(1.01, row, f"{cost.usual:.2f}", va="center", transform=axes.get_yaxis_transform())
    axes.axvline(1, color="#222222", linewidth=0.8)
    axes.set_yticks(range(len(costs)), [f"{c.slot}: {c.choice} / {c.first}" for c in costs])
    axes.set_ylim(len(costs) - 0.5, -0.5)
    axes.set_xlim(0, 1.05 * max(1, *(ratio for cost in costs for ratio in cost.ratios)))
    axes.set_xlabel("ratio of times: a dot for each choice of the other slots, and their median")
    axes.grid(axis="x")
    return figure


def time_against_length(
    curves: dict[Choices, list[tuple[int, float]]], slots: dict[str, list[str]]
) -> Figure:
    """Draw a line for each choice of the slot with the most, in a panel for each of the rest."""
    # Of slots with as many, the last: masks follow biases, and differ more.
    drawn = max(reversed(slots), key=lambda slot: len(slots[slot]), default="")
    panels: dict[Choices, dict[str, list[tuple[int, float]]]] = {}
    for choices, line in curves.items():
        rest = tuple(pair for pair in choices if pair[0] != drawn and len(slots[pair[0]]) > 1)
        panels.setdefault(rest, {})[dict(choices).get(drawn, "")] = line
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    figure = Figure((WIDTH, 0.9 + 2.7 * rows))
    lengths = sorted({length for line in curves.values() for length, _ in line})
    ticks = lengths if len(lengths) <= 5 else lengths[:: math.ceil(len(lengths) / 5)]
    times = [ms for line in curves.values() for _, ms in line]
    steps = (1,) if max(times) > 300 * min(times) else (1, 2, 5)
    handles = {}
    for index, (rest, lines) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, columns, index + 1, xscale="log", yscale="log")
        for choice, line in lines.items():
            n = slots[drawn].index(choice) if choice else 0
            colour, marker = COLOURS[n % len(COLOURS)], MARKERS[n % len(MARKERS)]
            keys, ms = zip(*line, strict=True)
            (handles[choice],) = axes.plot(keys, ms, color=colour, marker=marker, markersize=4)
        axes.set_title("\n".join(f"{slot}: {choice}" for slot, choice in rest), fontsize=10)
        axes.set_xlim(lengths[0] / 1.15, lengths[-1] * 1.15)
        axes.set_ylim(min(times) / 1.6, max(times) * 1.6)
        axes.set_xticks(ticks, map(str, ticks), fontsize=9)
        axes.xaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_locator(LogLocator(subs=steps))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.grid()
    figure.supxlabel("keys", fontsize=10)
    figure.supylabel("milliseconds", fontsize=10)
    if drawn:
        labels = [f"{drawn}: {choice}" for choice in handles]
        figure.legend(handles.values(), labels, loc="outside upper center", ncols=4)
    return figure


def beside_peers(workloads: dict[str, dict[str, float]], title: str = "") -> Figure:
    """Draw each library's speed as a share of the fastest's, with its milliseconds on the bar."""
    found = dict.fromkeys(library for times in workloads.values() for library in times)
    libraries = [name for name in LIBRARIES | found if name in found]
    figure = Figure((WIDTH, 3.9))
    axes = figure.subplots()
    step = 0.84 / len(libraries)
    for n, library in enumerate(libraries):
        places = [w + (n - (len(libraries) - 1) / 2) * step for w in range(len(workloads))]
        speeds, labels = [], []
        for times in workloads.values():
            speeds.append(100 * min(times.values()) / times.get(library, math.inf))
            labels.append(figure_text(times[library]) if library in times else "cannot")
        colour = COLOURS[n % len(COLOURS)]
        bars = axes.bar(places, speeds, step, color=colour, label=LIBRARIES.get(library, library))
        axes.bar_label(bars, labels, rotation=90, fontsize=8, padding=3)
    axes.set_xticks(range(len(workloads)), [name.replace("_", "\n") for name in workloads])
    margin = max(0.55, (5 - len(workloads)) / 2)
    axes.set_xlim(-margin, len(workloads) - 1 + margin)
    axes.set_ylim(0, 118)
    axes.set_yticks(range(0, 101, 25), [f"{percent}%" for percent in range(0, 101, 25)])
    axes.spines["left"].set_bounds(0, 100)
    axes.tick_params(axis="x", length=0)
    axes.set_ylabel("speed, as a share of the fastest")
    axes.set_xlabel("Higher is better. The numbers are milliseconds.", color="#555555")
    axes.set_title(title)
    axes.grid(axis="y")
    figure.legend(loc="outside lower center", ncols=len(libraries))
    return figure
