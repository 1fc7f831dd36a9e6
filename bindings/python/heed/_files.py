"""Hashing the inputs of a build, and writing the files of the build cache atomically."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

Digests = dict[str, str]


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def contents(files: Iterable[str]) -> Digests:
    return {file: digest(Path(file).read_bytes()) for file in files}


def write_whole(path: Path, data: bytes) -> None:
    partial = path.with_suffix(".partial")
    partial.write_bytes(data)
    partial.replace(path)
