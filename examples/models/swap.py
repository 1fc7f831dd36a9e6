"""Makes Heed the attention of a model from transformers, for inference: `use_heed(model)`."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.models.bloom.modeling_bloom import build_alibi_tensor

import heed

HERE = Path(__file__).parent
Result = tuple[Tensor, None]


@functools.cache
def kernel_for(file: str, dtype: torch.dtype) -> heed.Kernel:
    return heed.build(HERE / file, types=[dtype])


def key_ranges(attention_mask: Tensor | None = None, **_: Any) -> Tensor | None:
    """Stands in for the mask of queries by keys: the first key in use of each item, and the end."""
    if attention_mask is None:
        return None
    starts = attention_mask.int().argmax(1)
    ends = starts + attention_mask.sum(1)
    keys = torch.arange(attention_mask.shape[1], device=attention_mask.device)
    if not torch.equal(attention_mask, (keys >= starts[:, None]) & (keys < ends[:, None])):
        raise ValueError("the attention mask has a hole, expected padding at its ends only")
    return torch.stack([starts, ends])


def attend(file: str, q: Tensor, k: Tensor, v: Tensor, ranges: Tensor | None, **own: Any) -> Tensor:
    """Writes in the order that the next layer reads: (batch, position, head, feature)."""
    batch, heads, queries, _ = q.shape
    out = q.new_empty(batch, queries, heads, v.shape[3])
    if ranges is not None:
        own |= {"key_starts": ranges[0], "key_lengths": ranges[1]}
    kernel = kernel_for(file, q.dtype)
    kernel(q, k, v, out=out.transpose(1, 2), query_offset=k.shape[2] - queries, **own)
    return out


def attention(
    layer: Any,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    ranges: Tensor | None,
    scaling: float,
    position_bias: Tensor | None = None,
    **_: Any,
) -> Result:
    """What GPT-2's and T5's layers call."""
    own = {"scale": scaling, "causal": layer.is_causal}
    if position_bias is None or position_bias.ndim != 2:  # T5 gives cross-attention zeros
        return attend("plain.cpp", q, k, v, ranges, **own), None
    own |= {"table": position_bias, "max_distance": layer.relative_attention_max_distance}
    return attend("t5.cpp", q, k, v, ranges, **own), None


def t5_table(layer: Any, *_: Any, **__: Any) -> Tensor:
    """Stands in for the bias of queries by keys, which the first layer hands to the others."""
    return layer.relative_attention_bias.weight


def llama_forward(
    layer: Any,
    frequencies: Tensor,
    hidden_states: Tensor,
    attention_mask: Tensor | None = None,
    cache: Any = None,
    **_: Any,
) -> Result:
    """A score depends only on the distance, so left padding needs no positions of its own."""
    q, k, v = (
        project(hidden_states).unflatten(2, (-1, layer.head_dim)).transpose(1, 2)
        for project in (layer.q_proj, layer.k_proj, layer.v_proj)
    )
    if cache is not None:
        k, v = cache.update(k, v, layer.layer_idx)
    out = attend("llama.cpp", q, k, v, attention_mask, frequencies=frequencies)
    return layer.o_proj(out.flatten(2)), None


def bloom_forward(
    layer: Any,
    slopes: Tensor,
    hidden_states: Tensor,
    residual: Tensor,
    attention_mask: Tensor | None = None,
    layer_past: Any = None,
    **_: Any,
) -> Result:
    fused = layer.query_key_value(hidden_states).unflatten(2, (layer.num_heads, 3, -1))
    q, k, v = fused.permute(3, 0, 2, 1, 4)
    if layer_past is not None:
        k, v = layer_past.update(k, v, layer.layer_idx)
    out = attend("../kernel/alibi.cpp", q, k, v, attention_mask, slopes=slopes)
    return residual + layer.dense(out.flatten(2)), None


def attention_layers(model: Any) -> list[Any]:
    names = {"GPT2Attention", "T5Attention", "LlamaAttention", "BloomAttention"}
    return [layer for layer in model.modules() if type(layer).__name__ in names]


def use_heed(model: Any) -> None:
    def replace(method: str, function: Callable[..., Any], *arguments: Tensor) -> None:
        for layer in attention_layers(model):
            setattr(layer, method, functools.partial(function, layer, *arguments))

    match model.config.model_type:
        case "gpt2":
            pass
        case "t5":
            replace("compute_bias", t5_table)
        case "llama" if model.model.rotary_emb.rope_type in {"default", "linear", "llama3"}:
            replace("forward", llama_forward, model.model.rotary_emb.inv_freq.float())
        case "bloom":
            two_tokens = torch.ones(1, 2, device=model.device)
            bias = build_alibi_tensor(two_tokens, model.config.n_head, torch.float32)
            replace("forward", bloom_forward, bias[:, 0, 1])
        case other:
            raise ValueError(
                f"this {other} is not a GPT-2, T5, BLOOM, or Llama of fixed frequencies"
            )

    AttentionInterface.register("heed", attention)
    AttentionMaskInterface.register("heed", key_ranges)
    for part in model.modules():
        if hasattr(part, "config"):
            part.config._attn_implementation = "heed"
