"""Times the smallest call from Python, with its kernel and the making of its output."""

import functools
import timeit
from pathlib import Path

import numpy as np
import torch

import heed

attend = heed.build(Path(__file__).parents[1] / "kernel/alibi.cpp")
for library in (np, torch):
    x, slopes = (library.ones(shape, dtype=library.float32) for shape in [(1, 1, 1, 64), (1,)])
    call = functools.partial(attend, x, x, x, slopes=slopes, window=8)
    seconds = min(timeit.repeat(call, number=100, repeat=200)) / 100
    print(f"{library.__name__}: {1e6 * seconds:.1f} µs a call")
