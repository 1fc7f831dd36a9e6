"""Tables for a terminal."""

from collections.abc import Collection, Sequence


def table(rows: Sequence[Sequence[str]], text_columns: Collection[int] = (0,)) -> str:
    """Return the rows in columns: text to the left, and figures to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(widths[column]) if column in text_columns else cell.rjust(widths[column])
            for column, cell in enumerate(row)
        ).rstrip()
        for row in rows
    )


def figure(value: float | None, digits: int) -> str:
    """Return a cell for a figure that may be missing."""
    return "-" if value is None else f"{value:.{digits}f}"
