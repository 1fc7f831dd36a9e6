"""PyTorch's FlexAttention interface. The user's functions are called once, on placeholders."""

import functools
import importlib
import operator
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from heed._expression import INTEGER, REAL, Expression, lookup, placeholder
from heed._library import Error
from heed._operations import truth
from heed._pipeline import Stages
from heed._stages import BlockMask, Mask, Modify, Softmax
from heed._tensors import new_like
from heed._tracing import traced

MaskMod = Callable[[Any, Any, Any, Any], Any]


class AuxRequest(NamedTuple):
    lse: bool = False
    max_scores: bool = False


class AuxOutput(NamedTuple):
    lse: Any = None
    max_scores: Any = None


def noop_mask(batch: Any, head: Any, q_idx: Any, kv_idx: Any) -> Any:
    return batch.new_ones((), dtype=bool)


def _combined(combine: Callable[[Any, Any], Any], mods: tuple[MaskMod, ...]) -> MaskMod:
    def mask_mod(batch: Any, head: Any, q_idx: Any, kv_idx: Any) -> Any:
        return functools.reduce(combine, [mod(batch, head, q_idx, kv_idx) for mod in mods])

    return mask_mod


def and_masks(*mask_mods: MaskMod) -> MaskMod:
    """The mask_mod that keeps what all of these keep."""
    mods = mask_mods or (noop_mask,)
    return _combined(operator.and_, mods)


def or_masks(*mask_mods: MaskMod) -> MaskMod:
    """The mask_mod that keeps what any of these keeps."""
    mods = mask_mods or (lambda *indices: ~noop_mask(*indices),)
    return _combined(operator.or_, mods)


def _pytorch() -> Any:
    return importlib.import_module("torch.nn.attention.flex_attention")


def create_mask(*arguments: Any, **keywords: Any) -> Any:
    """PyTorch's own, which makes a dense mask."""
    return _pytorch().create_mask(*arguments, **keywords)


def from_kv_blocks(*arguments: Any, **keywords: Any) -> Any:
    """A BlockMask of PyTorch's."""
    return _pytorch().BlockMask.from_kv_blocks(*arguments, **keywords)


# The stage has the name of PyTorch's class, so a program that changes its import finds this there.
BlockMask.from_kv_blocks = from_kv_blocks  # type: ignore[attr-defined]


class LazyBlockMask:
    """A mask_mod and its lengths. Heed finds the empty tiles in each call, so nothing is computed
    unless something else of a BlockMask's is asked for, which PyTorch then makes."""

    def __init__(self, mask_mod: MaskMod, *sizes: Any, **options: Any) -> None:
        self.mask_mod = mask_mod
        self.seq_lengths = sizes[2:]
        self._sizes, self._options = sizes, options

    @property
    def shape(self) -> tuple[int, ...]:
        return (self._sizes[0] or 1, self._sizes[1] or 1, *self.seq_lengths)

    def to(self, device: Any) -> "LazyBlockMask":
        return LazyBlockMask(self.mask_mod, *self._sizes, **{**self._options, "device": device})

    @functools.cached_property
    def _of_pytorch(self) -> Any:
        return _pytorch().create_block_mask(self.mask_mod, *self._sizes, **self._options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in ("_sizes", "mask_mod"):  # as a copy is being made
            raise AttributeError(name)
        return getattr(self._of_pytorch, name)

    def __getitem__(self, index: Any) -> Any:
        return self._of_pytorch[index]

    def __str__(self) -> str:
        return str(self._of_pytorch)


def create_block_mask(
    mask_mod: MaskMod,
    B: int | None,
    H: int | None,
    Q_LEN: int,
    KV_LEN: int,
    device: Any = None,
    BLOCK_SIZE: int | tuple[int, int] = 128,
    _compile: bool = False,
    **options: Any,
) -> LazyBlockMask:
    """As PyTorch's, but it takes no time and no memory."""
    options = {"device": device or "cpu", "BLOCK_SIZE": BLOCK_SIZE, **options}
    return LazyBlockMask(mask_mod, B, H, Q_LEN, KV_LEN, **options)


def _listed_blocks(block_mask: Any, indices: list[Expression]) -> Expression:
    """Whether a pair is in a block that a BlockMask of PyTorch's lists, as partial or as full."""
    torch = sys.modules["torch"]
    rows, columns = block_mask.BLOCK_SIZE
    count = max(-(-block_mask.seq_lengths[1] // columns), block_mask.kv_indices.shape[-1])
    shape = block_mask.kv_num_blocks.shape
    listed = block_mask.kv_indices.new_zeros((*shape, count + 1), dtype=torch.bool)
    for used, blocks in (
        (block_mask.kv_num_blocks, block_mask.kv_indices),
        (block_mask.full_kv_num_blocks, block_mask.full_kv_indices),
    ):
        if used is not None:
            is_used = torch.arange(blocks.shape[-1], device=blocks.device) < used[..., None]
            listed.scatter_(-1, torch.where(is_used, blocks, count).long(), True)
    batch, head, query, key = indices
    like = batch._like
    leading = [1] * (3 - len(shape)) + list(shape[:-1])
    if leading[0] not in (1, like.shape[0]) or leading[1] not in (1, like.shape[1]):
        raise Error(
            f"heed: block_mask has {leading} batch items and heads, expected 1 or those of query"
        )
    table = listed[..., :count].expand(like.shape[0], like.shape[1], shape[-1], count)
    return lookup(table, batch, head, query // rows, key // columns)


def _stages_of(
    query: Any, key: Any, score_mod: Any = None, block_mask: Any = None, mask_mod: Any = None
) -> Stages:
    """The stages of a call. With the offsets at 0, positions are row numbers."""
    indices = [
        placeholder(INTEGER, "batch", "batch", query),
        placeholder(INTEGER, "head", "head", query),
        placeholder(INTEGER, "q_pos", "q_index", query),
        placeholder(INTEGER, "k_pos", "k_index", query),
    ]
    stages: Stages = Softmax()
    if mask_mod is not None:
        stages = Mask(truth(traced("mask_mod", mask_mod, *indices))) | stages
    if block_mask is not None:
        if not hasattr(block_mask, "mask_mod"):
            raise Error(
                "heed: block_mask comes from create_block_mask; pass a function as mask_mod"
            )
        if tuple(block_mask.seq_lengths) != (query.shape[2], key.shape[2]):
            raise Error(
                f"heed: block_mask was made for {tuple(block_mask.seq_lengths)} queries and keys, "
                f"expected {(query.shape[2], key.shape[2])}"
            )
        kept = truth(traced("mask_mod", block_mask.mask_mod, *indices))
        if not isinstance(block_mask, LazyBlockMask):
            kept = kept & _listed_blocks(block_mask, indices)
        stages = Mask(kept) | stages
    if score_mod is not None:
        score = placeholder(REAL, "score", like=query)
        stages = Modify(traced("score_mod", score_mod, score, *indices)) | stages
    return stages


def flex_attention(
    query: Any,
    key: Any,
    value: Any,
    score_mod: Callable[[Any, Any, Any, Any, Any], Any] | None = None,
    block_mask: Any = None,
    scale: float | None = None,
    enable_gqa: bool = False,
    return_lse: bool = False,
    kernel_options: Any = None,
    *,
    return_aux: Any = None,
    mask_mod: MaskMod | None = None,
) -> Any:
    """torch.nn.attention.flex_attention.flex_attention, for PyTorch's tensors or NumPy's arrays.

    A `mask_mod` needs no block mask. `kernel_options` tune PyTorch's kernels, and are ignored.
    """
    if getattr(query, "ndim", None) != 4 or getattr(key, "ndim", None) != 4:
        raise Error("heed: query and key are tensors of rank 4: (batch, head, position, feature)")
    if not enable_gqa and query.shape[1] != key.shape[1]:
        raise Error(
            f"heed: query has {query.shape[1]} heads and key {key.shape[1]}, expected as many, or "
            "enable_gqa=True"
        )
    if return_aux is not None and return_lse:
        raise Error("heed: return_lse is given with return_aux, expected only one of them")
    stages = _stages_of(query, key, score_mod, block_mask, mask_mod)
    if return_aux is None and not return_lse:
        return stages(query, key, value, scale=scale, query_offset=0)
    wanted = return_aux or AuxRequest(lse=True)
    lse, row_max = [
        new_like(query, tuple(query.shape[:3]), precise=True) if is_wanted else None
        for is_wanted in (wanted.lse, wanted.max_scores)
    ]
    out = stages(query, key, value, scale=scale, query_offset=0, lse=lse, row_max=row_max)
    return out, lse if return_aux is None else AuxOutput(lse, row_max)
