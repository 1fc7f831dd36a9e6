"""The report as one HTML file, which holds its pictures."""

from base64 import b64encode
from collections.abc import Iterator
from html import escape

from matplotlib.figure import Figure

from . import analysis, plots
from .results import COUNTERS, Machine, Point, Results

STYLE = """
body { font: 15px/1.45 sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em; }
img { max-width: 100%; }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; }
th, td { padding: 2px 8px; text-align: right; border-bottom: 1px solid #ddd; }
th:first-child, td:first-child { text-align: left; }
.failed { color: #b00020; }
"""


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"


def _picture(figure: Figure, in_words: str) -> str:
    data = b64encode(plots.render(figure, "svg")).decode()
    return f'<p><img alt="{escape(in_words)}" src="data:image/svg+xml;base64,{data}"></p>'


def _sweep(points: list[Point]) -> Iterator[str]:
    yield _tag("h4", "The cost of each stage")
    for length in sorted({point.length for point in points}, reverse=True):
        if costs := analysis.costs([point for point in points if point.length == length]):
            yield _tag("p", f"At {length} keys, over the first choice of its slot.")
            words = "; ".join(f"{c.slot}: {c.choice} / {c.first} = {c.usual:.2f}" for c in costs)
            yield _picture(plots.stage_costs(costs), words)
            break
    else:
        yield _tag("p", "No two rows differ in just one slot.")
    yield _tag("h4", "Time against length")
    if curves := analysis.curves(points):
        figure = plots.time_against_length(curves, analysis.alternatives(points))
        yield _picture(figure, f"Time against length for {len(curves)} combinations")
    else:
        yield _tag("p", "This needs several lengths, as from --length=512,1024,2048.")


def _table(rows: dict[str, dict[str, float]]) -> Iterator[str]:
    columns = [key for key in COUNTERS if any(key in counters for counters in rows.values())]
    yield "<table><tr>" + "".join(_tag("th", key) for key in ["row", *columns]) + "</tr>"
    for name, counters in rows.items():
        cells = [plots.figure_text(counters[key]) if key in counters else "" for key in columns]
        yield "<tr>" + "".join(_tag("td", cell) for cell in [name, *cells]) + "</tr>"
    yield "</table>"


def _machine(name: str, machine: Machine) -> Iterator[str]:
    yield _tag("h2", name)
    for row, message in machine.failures.items():
        yield f'<p class="failed">{escape(row)} failed: {escape(message)}</p>'
    for (sweep, setting), points in analysis.grouped(machine.points()).items():
        yield _tag("h3", f"{sweep}: {setting}")
        yield from _sweep(points)
    if machine.rows:
        yield _tag("h3", "All rows")
        yield from _table(machine.rows)


def page(results: Results, title: str) -> str:
    """Return the whole report."""
    parts = ['<!doctype html>\n<html lang="en">\n<meta charset="utf-8">']
    parts += [_tag("title", title), f"<style>{STYLE}</style>", _tag("h1", title)]
    for (source, type_name), workloads in results.comparisons.items():
        words = "; ".join(
            f"{name}: " + ", ".join(f"{library} {ms:g} ms" for library, ms in times.items())
            for name, times in workloads.items()
        )
        parts.append(_tag("h2", f"Heed beside its peers in {type_name} ({source})"))
        parts.append(_picture(plots.beside_peers(workloads), words))
    for name, machine in results.machines.items():
        parts += _machine(name, machine)
    return "\n".join([*parts, "</html>\n"])
