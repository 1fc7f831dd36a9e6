"""The checkout that this package came from, and the Kokkos that scripts/setup put there."""

import functools
import json
from pathlib import Path
from urllib.parse import unquote, urlparse


def _origins(package: Path) -> list[Path]:
    """Where bindings/python may be: the package's parent, or the folder that pip installed from."""
    records = package.parent.glob("heed-*.dist-info/direct_url.json")
    urls = [urlparse(json.loads(record.read_text())["url"]) for record in records]
    return [package.parent, *(Path(unquote(url.path)) for url in urls if url.scheme == "file")]


@functools.cache
def checkout() -> Path | None:
    roots = (origin.parent.parent for origin in _origins(Path(__file__).resolve().parent))
    return next((root for root in roots if (root / "cmake/HeedKernel.cmake").is_file()), None)


def kokkos() -> Path | None:
    root = checkout()
    return root / ".deps/kokkos" if root and (root / ".deps/kokkos").is_dir() else None
