"""The workloads, with the names and shapes that heed-bench gives them."""

from dataclasses import dataclass, replace
from typing import Self

GPU_BATCHES = 16
"""A GPU gets this many times the batch, to fill it."""


@dataclass(frozen=True)
class Workload:
    """The shape and variant of one attention call. The queries are the last tokens."""

    heads: int
    kv_heads: int
    queries: int
    keys: int
    width: int
    batch: int = 1
    causal: bool = False
    window: int | None = None
    documents: tuple[int, ...] = ()
    alibi: bool = False
    max_dist: int | None = None
    soft_cap: float | None = None
    trains: bool = False
    """Whether the backward pass follows, with gradients for Q, K, V and any table."""

    def times(self, factor: int) -> Self:
        """Return the same with a batch `factor` times as large."""
        return replace(self, batch=self.batch * factor)

    @property
    def has_bias(self) -> bool:
        """Whether anything is added to the scores."""
        return self.alibi or self.max_dist is not None

    @property
    def has_custom_mask(self) -> bool:
        """Whether pairs are removed that a causal mask would keep."""
        return self.window is not None or bool(self.documents)

    @property
    def is_plain(self) -> bool:
        """Whether every query sees every key, with its score unchanged."""
        return not (self.causal or self.has_custom_mask or self.has_bias or self.soft_cap)


WORKLOADS = {
    "dense": Workload(8, 8, 2048, 2048, 64),
    "causal": Workload(8, 8, 2048, 2048, 128, causal=True),
    "alibi": Workload(8, 8, 4096, 4096, 64, causal=True, alibi=True),
    "relative": Workload(8, 8, 2048, 2048, 64, max_dist=128),
    "softcap": Workload(8, 4, 2048, 2048, 128, causal=True, soft_cap=50.0),
    "window": Workload(8, 8, 8192, 8192, 64, causal=True, window=512),
    "documents": Workload(
        8, 8, 4096, 4096, 64, causal=True, documents=(700, 90, 1300, 250, 31, 1000, 725)
    ),
    "short": Workload(12, 12, 128, 128, 64, batch=16),
    "decode": Workload(32, 8, 1, 16384, 128),
    "train_causal": Workload(8, 8, 2048, 2048, 128, causal=True, trains=True),
    "train_relative": Workload(8, 8, 2048, 2048, 64, max_dist=128, trains=True),
}
