"""What transformers says of a mask, in a few numbers. No mask of queries by keys is built."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor
from transformers import masking_utils

# They choose how a dense mask would be made, or mean nothing to attention.
HARMLESS = {
    *("allow_is_causal_skip", "allow_is_bidirectional_skip", "use_vmap", "dtype", "device"),
    *("config", "batch_size", "q_length", "use_cache", "return_dict", "output_hidden_states"),
    "num_items_in_batch",
}


def refuse_unknown(keywords: Mapping[str, Any]) -> None:
    for name, value in keywords.items():
        if name not in HARMLESS and value is not None and value is not False:
            raise ValueError(f"use_heed cannot honour {name}")


@dataclasses.dataclass(frozen=True)
class Mask:
    causal: bool
    key_count: int  # the rows of K, which for a static cache is its whole capacity
    query_offset: int  # the row of K that belongs to the first query
    key_ranges: Tensor | None  # (2, batch): each item's first key in use, and the end
    texts: Tensor | None  # (batch, queries): the number of each token's text, if they are packed

    # With a static cache, `generate` makes the mask, and a model passes on one of this rank.
    ndim: ClassVar[int] = 4


def _closure(function: Callable[..., Any], maker: Callable[..., Any]) -> Mapping[str, Any]:
    """The arguments from which `maker` made this function."""
    if not getattr(function, "__qualname__", "").startswith(f"{maker.__name__}.<locals>."):
        raise ValueError("use_heed cannot honour a mask that is not causal, two-way or packed")
    return inspect.getclosurevars(function).nonlocals


def _read_function(function: Callable[..., Any]) -> tuple[bool, Tensor | None]:
    """Whether a mask function is causal, and the texts that it keeps apart."""
    if function in (masking_utils.causal_mask_function, masking_utils.bidirectional_mask_function):
        return function is masking_utils.causal_mask_function, None
    by_position, by_text = _closure(function, masking_utils.and_masks)["mask_functions"]
    within_text = _closure(by_position, masking_utils.remap_positions_for_packed_sequence)
    texts = _closure(by_text, masking_utils.packed_sequence_mask_function)["packed_sequence_mask"]
    return _read_function(within_text["mask_function"])[0], texts


def _key_ranges(used: Tensor) -> Tensor:
    starts = used.int().argmax(1)
    ends = starts + used.sum(1)
    keys = torch.arange(used.shape[1], device=used.device)
    if not torch.equal(used, (keys >= starts[:, None]) & (keys < ends[:, None])):
        raise ValueError("the attention mask has a hole, expected padding at its ends only")
    return torch.stack([starts, ends])


def describe_mask(
    kv_length: int,
    q_offset: int | Tensor,
    kv_offset: int,
    mask_function: Callable[..., Any],
    attention_mask: Tensor | Mask | None,
    **others: Any,
) -> Mask:
    """What transformers calls in place of building a mask."""
    refuse_unknown(others)
    if isinstance(attention_mask, Mask):
        return attention_mask
    ranges = None
    if attention_mask is not None:
        if attention_mask.ndim != 2:
            raise ValueError(f"the attention mask has rank {attention_mask.ndim}, expected 2")
        ranges = _key_ranges(attention_mask[:, kv_offset : kv_offset + kv_length])
    causal, texts = _read_function(mask_function)
    return Mask(causal, kv_length, int(q_offset) - kv_offset, ranges, texts)


def _refuse_texts_in_cache(mask: Mask, first_positions: Tensor) -> None:
    """More keys before a query than its position: the cache holds another text, of unknown end."""
    row = mask.query_offset
    starts, ends = (0, mask.key_count) if mask.key_ranges is None else mask.key_ranges
    if row > 0 and ((first_positions < row - starts) & (row < ends)).any():
        raise ValueError("use_heed cannot honour position_ids that start again after cached keys")


def with_texts(mask: Mask, position_ids: Tensor | None) -> Mask:
    """Also begins a text wherever positions start again, as transformers' FlashAttention does.

    Its mask tells of packing only when there is neither a cache nor padding.
    """
    if position_ids is None or mask.texts is not None:
        return mask
    _refuse_texts_in_cache(mask, position_ids[:, 0])
    restarts = position_ids.diff(prepend=position_ids[:, :1] - 1) <= 0
    if mask.key_ranges is not None:
        rows = mask.query_offset + torch.arange(restarts.shape[1], device=restarts.device)
        starts, ends = mask.key_ranges[:, :, None]
        restarts = restarts & (rows > starts) & (rows < ends)
    return dataclasses.replace(mask, texts=restarts.cumsum(1)) if restarts.any() else mask
