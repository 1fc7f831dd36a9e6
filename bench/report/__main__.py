"""Reads the files that the command line names, and writes the page or the picture."""

import argparse
import sys
from pathlib import Path

from . import plots
from .page import page
from .results import InputError, Results, read


def content_of(results: Results, form: str, title: str | None) -> bytes:
    """Return the page, or the picture of Heed beside its peers."""
    if form == "html":
        return page(results, title or "Heed's benchmarks").encode()
    if len(results.comparisons) != 1:
        found = ", ".join(f"{name} in {source}" for source, name in results.comparisons) or "none"
        expected = "one file from scripts/compare --json, with one type"
        raise InputError(f"a picture takes {expected}; found {found}")
    (((_, type_name), workloads),) = results.comparisons.items()
    return plots.render(plots.beside_peers(workloads, type_name if title is None else title), form)


def write(path: Path, content: bytes) -> None:
    """Replace a file whole, or leave it as it was."""
    partial = path.with_name(path.name + ".partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    except OSError as error:
        if partial.is_file():
            partial.unlink()
        sys.exit(f"report: cannot write {path}: {error.strerror}")


def main() -> None:
    """Make the report, or exit with a message."""
    parser = argparse.ArgumentParser(prog="scripts/report", add_help=False)
    parser.add_argument("-o", "--output", type=Path, default=Path("report.html"))
    parser.add_argument("--title")
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE.json")
    asked = parser.parse_intermixed_args()
    form = asked.output.suffix[1:].lower()
    if form not in ("html", "svg", "png"):
        parser.error(f"the output is '{asked.output}'; expected a name in .html, .svg or .png")
    try:
        write(asked.output, content_of(read(asked.files), form, asked.title))
    except InputError as error:
        sys.exit(f"report: {error}")
    print(asked.output)


if __name__ == "__main__":
    main()
