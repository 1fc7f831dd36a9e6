"""The workloads: those of scripts/compare, and those of scripts/gpu-check with their targets."""

from dataclasses import dataclass, replace
from typing import Literal, Self

Pass = Literal["forward", "backward", "graph"]
"""What is timed. A graph is the forward pass, replayed as a CUDA graph."""


@dataclass(frozen=True)
class Target:
    """What Heed must reach in one pass, and what it aims for.

    `against` is "fastest" or a peer, and the figure is then Heed's speed over that one's. Or it is

    - "cudnn_causal": the same, over cuDNN's causal attention without the bias;
    - "full_causal": the same, over Heed's own causal attention on all the keys;
    - "copy": the rate at which Heed reads K and V, over that at which a copy reads and writes;
    - "plain_cache": Heed's time over its own on a plain cache, so that less is better;
    - "TFLOP/s": that rate itself.
    """

    timed: Pass
    against: str
    must: float
    aim: float


@dataclass(frozen=True)
class Workload:
    """The shape and variant of one attention call. The queries are the last tokens."""

    heads: int
    kv_heads: int
    queries: int
    keys: int
    head_dim: int
    batch: int = 1
    dtype: str = "float32"
    causal: bool = False
    window: int | None = None
    documents: tuple[int, ...] = ()
    selected: tuple[int, int] | None = None
    """How many blocks each query names, its own and earlier ones, and the keys in a block."""
    alibi: bool = False
    max_dist: int | None = None
    soft_cap: float | None = None
    dense_bias: bool = False
    """Whether there is a bias for each head and pair, which the batch shares."""
    latent_dim: int | None = None
    """If given, V is this many of the first features of K."""
    cache: Literal["plain", "paged", "int8", "fp8"] = "plain"
    trains: bool = False
    """Whether there is a backward pass, with gradients for Q, K, V and any table."""
    targets: tuple[Target, ...] = ()

    @property
    def value_dim(self) -> int:
        """The head dim of V and of the output."""
        return self.latent_dim or self.head_dim

    @property
    def has_table(self) -> bool:
        """Whether a bias comes from a table that can be learned."""
        return self.max_dist is not None or self.dense_bias

    @property
    def has_bias(self) -> bool:
        """Whether anything is added to the scores."""
        return self.alibi or self.has_table

    @property
    def has_custom_mask(self) -> bool:
        """Whether pairs are removed that a causal mask would keep."""
        return self.window is not None or bool(self.documents) or self.selected is not None

    @property
    def is_standard(self) -> bool:
        """Whether it is plain or causal attention, which every library has a kernel for."""
        return not (self.has_custom_mask or self.has_bias or self.soft_cap)

    @property
    def is_plain(self) -> bool:
        """Whether every query sees every key, with its score unchanged."""
        return self.is_standard and not self.causal

    @property
    def kernel(self) -> str:
        """The name of the kernel in bench/kernels that computes it."""
        variants = {
            "alibi": self.alibi,
            "softcap": self.soft_cap,
            "window": self.window,
            "documents": self.documents,
            "selected": self.selected,
            "relative": self.max_dist,
            "dense_bias": self.dense_bias,
            "latent": self.latent_dim,
            "causal_float": self.causal and self.dtype == "float32",
            "causal": self.causal,
        }
        return next((name for name, applies in variants.items() if applies), "dense")

    @property
    def library(self) -> str:
        """The file of that kernel."""
        return f"libheed_bench_{self.kernel}.so"

    def on_all_keys(self) -> Self:
        """Return the same without its selection of keys."""
        return replace(self, selected=None)

    def flops(self, timed: Pass) -> float:
        """Return the useful work: 4 D for each kept pair of each head, or 10 D going backward."""
        pairs = 0
        for keys in self.documents or (self.keys,):
            reach = self.window or keys
            for q_pos in range(max(keys - self.queries, 0), keys):
                end = q_pos + 1 if self.causal else min(q_pos + reach, keys)
                pairs += end - max(q_pos - reach + 1, 0)
                if self.selected:
                    count, block = self.selected
                    pairs -= block * max(q_pos // block + 1 - count, 0)
        per_pair = (5 if timed == "backward" else 2) * (self.head_dim + self.value_dim)
        return float(self.batch * self.heads * pairs * per_pair)

    def as_benchmarked(self, device: str, type_name: str) -> Self:
        """Return one of scripts/compare's as heed-bench has it, with a batch that fills a GPU."""
        batch = self.batch if device == "cpu" else 16 * self.batch
        return replace(self, batch=batch, dtype="float32" if type_name == "float" else type_name)

    def shrunk(self) -> Self:
        """Return the same variant in a shape that takes a CPU milliseconds."""
        kv_heads = min(self.kv_heads, 2)
        documents = tuple(length // 64 + 1 for length in self.documents)
        keys = sum(documents) or max(self.keys // 64, 64)
        return replace(
            self,
            batch=min(self.batch, 2),
            heads=kv_heads * min(self.heads // self.kv_heads, 4),
            kv_heads=kv_heads,
            queries=keys if self.queries == self.keys else self.queries,
            keys=keys,
            window=self.window and self.window // 64,
            max_dist=self.max_dist and self.max_dist // 8,
            documents=documents,
            selected=self.selected and (self.selected[0] // 4, self.selected[1] // 4),
        )


_DOCUMENTS = (700, 90, 1300, 250, 31, 1000, 725)

WORKLOADS = {
    "dense": Workload(8, 8, 2048, 2048, 64),
    "causal": Workload(8, 8, 2048, 2048, 128, causal=True),
    "alibi": Workload(8, 8, 4096, 4096, 64, causal=True, alibi=True),
    "relative": Workload(8, 8, 2048, 2048, 64, max_dist=128),
    "softcap": Workload(8, 4, 2048, 2048, 128, causal=True, soft_cap=50.0),
    "window": Workload(8, 8, 8192, 8192, 64, causal=True, window=512),
    "documents": Workload(8, 8, 4096, 4096, 64, causal=True, documents=_DOCUMENTS),
    "short": Workload(12, 12, 128, 128, 64, batch=16),
    "decode": Workload(32, 8, 1, 16384, 128),
    "train_causal": Workload(8, 8, 2048, 2048, 128, causal=True, trains=True),
    "train_relative": Workload(8, 8, 2048, 2048, 64, max_dist=128, trains=True),
}
"""Those of scripts/compare, with the names and shapes that heed-bench gives them."""

Targets = tuple[Target, ...]


def _both(against: str, forward: tuple[float, float], backward: tuple[float, float]) -> Targets:
    return Target("forward", against, *forward), Target("backward", against, *backward)


def _prefill(batch: int, heads: int, tokens: int, head_dim: int, targets: Targets) -> Workload:
    return Workload(
        heads, heads, tokens, tokens, head_dim, batch, "bfloat16", trains=True, targets=targets
    )


def _causal(batch: int, heads: int, tokens: int, head_dim: int, targets: Targets) -> Workload:
    return replace(_prefill(batch, heads, tokens, head_dim, targets), causal=True)


def _decode(batch: int, queries: int, keys: int, *targets: Target) -> Workload:
    causal = queries > 1
    return Workload(32, 8, queries, keys, 128, batch, "bfloat16", causal, targets=targets)


_LEVEL = _both("fastest", (0.95, 1.1), (0.85, 1.05))
_OVER_FLEX = _both("flex", (1.3, 1.7), (1.3, 1.7))
_BANDWIDTH = Target("graph", "copy", 0.85, 1), Target("graph", "fastest", 1, 1)
_PAGED = Target("graph", "plain_cache", 1.1, 1)
_INT8 = Target("graph", "plain_cache", 0.65, 0.53)
_LATENCY = Target("graph", "fastest", 0.9, 1.2)

# They start in this order, so those whose peers take longest to compile come first.
GPU_WORKLOADS = {
    "alibi": replace(_causal(4, 16, 4096, 128, _OVER_FLEX), alibi=True),
    "softcap": replace(_causal(4, 16, 4096, 128, _OVER_FLEX), soft_cap=50.0),
    "window": replace(_causal(1, 16, 16384, 128, _OVER_FLEX), window=1024),
    "documents": replace(_causal(1, 16, 16384, 128, _OVER_FLEX), documents=4 * _DOCUMENTS),
    "relative": replace(_prefill(4, 32, 4096, 64, _both("flex", (1.3, 2), (2, 5))), max_dist=128),
    "dense_bias": replace(
        _prefill(256, 4, 384, 64, _both("fastest", (1.1, 1.5), (1.2, 2))), dense_bias=True
    ),
    "dense_64": _prefill(4, 32, 4096, 64, _LEVEL),
    "dense_128": _prefill(4, 16, 4096, 128, _LEVEL),
    "dense_256": _prefill(4, 8, 4096, 256, _LEVEL),
    "causal_64": _causal(4, 32, 4096, 64, _LEVEL),
    "causal_128": _causal(4, 16, 4096, 128, _LEVEL),
    "causal_256": _causal(4, 8, 4096, 256, _LEVEL),
    "causal_short": _causal(16, 16, 1024, 128, _LEVEL),
    "causal_long": replace(_causal(1, 32, 16384, 128, _LEVEL), kv_heads=8),
    "causal_float": replace(
        _causal(4, 8, 4096, 64, _both("efficient", (0.9, 1.3), (0.9, 1.3))), dtype="float32"
    ),
    "alibi_long": replace(
        _causal(1, 16, 32768, 128, _both("cudnn_causal", (2, 4), (2, 4))), alibi=True
    ),
    "selected_blocks": replace(
        _causal(1, 16, 65536, 128, _both("full_causal", (8, 16), (6, 12))),
        kv_heads=1,
        selected=(16, 64),
    ),
    "decode_batch": _decode(32, 1, 8192, *_BANDWIDTH),
    "decode_long": _decode(1, 1, 131072, *_BANDWIDTH),
    "decode_short": _decode(1, 1, 4096, _LATENCY),
    "decode_draft": _decode(2, 16, 32768, _LATENCY),
    "decode_chunk": _decode(1, 128, 32768, _LATENCY),
    "paged_batch": replace(_decode(32, 1, 8192, _PAGED), cache="paged"),
    "paged_long": replace(_decode(1, 1, 131072, _PAGED), cache="paged"),
    "int8_batch": replace(_decode(32, 1, 8192, _INT8), cache="int8"),
    "int8_long": replace(_decode(1, 1, 131072, _INT8), cache="int8"),
    "fp8_batch": replace(_decode(32, 1, 8192, _INT8), cache="fp8"),
    "latent": replace(
        _decode(32, 1, 4096, Target("graph", "TFLOP/s", 300, 660)),
        heads=128,
        kv_heads=1,
        head_dim=576,
        latent_dim=512,
    ),
}
"""Those of scripts/gpu-check. The targets are for an H100 or H200."""
