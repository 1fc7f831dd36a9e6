"""The checkout that this package came from, and the Kokkos that scripts/setup put there."""

import functools
import json
import os
from pathlib import Path
from urllib.parse import unquote, urlparse


def _origins(package: Path) -> list[Path]:
    """Where python/ may be: round the package, or where pip records that it installed it from."""
    records = package.parent.glob("heed-*.dist-info/direct_url.json")
    urls = [urlparse(json.loads(record.read_text())["url"]) for record in records]
    return [package.parent, *(Path(unquote(url.path)) for url in urls if url.scheme == "file")]


@functools.cache
def checkout() -> Path | None:
    roots = (origin.parent for origin in _origins(Path(__file__).resolve().parent))
    return next((root for root in roots if (root / "cmake/HeedKernel.cmake").is_file()), None)


def private_kokkos() -> Path | None:
    root = checkout()
    return root / ".deps/kokkos" if root and (root / ".deps/kokkos").is_dir() else None


def loader_advice() -> str:
    script = (checkout() or Path()) / "scripts/python"
    return (
        "Heed's Kokkos needs newer C and C++ libraries than this system's, and so a private "
        f"loader. Start Python through it: run {script} in place of python."
    )


def require_loader() -> None:
    """Raises ImportError if no kernel built from the checkout could load into this process."""
    kokkos = private_kokkos()
    chosen = os.environ.get("Kokkos_ROOT")  # noqa: SIM112
    if kokkos is None or (chosen and Path(chosen).resolve() != kokkos.resolve()):
        return
    loaders = [loader.name for loader in kokkos.glob("lib/*/ld-*.so.*")]
    if loaders and Path("/proc/self/exe").resolve().name not in loaders:
        raise ImportError(f"{loader_advice()} To use another Kokkos, set Kokkos_ROOT to it.")
