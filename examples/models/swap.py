"""Makes Heed the attention of a model from transformers, for inference: `use_heed(model)`.

Whatever transformers passes to a layer is honoured, or refused with a ValueError.
"""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from masks import Mask, describe_mask, refuse_unknown, with_texts
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.models.bloom.modeling_bloom import build_alibi_tensor

import heed

HERE = Path(__file__).parent
Result = tuple[Tensor, None]


@functools.cache
def kernel_for(file: str, dtype: torch.dtype) -> heed.Kernel:
    return heed.build(HERE / file, types=[dtype])


def expect(condition: bool, otherwise: str) -> None:
    if not condition:
        raise ValueError(f"use_heed cannot honour {otherwise}")


def expect_own(mask: object) -> Mask:
    if not isinstance(mask, Mask):
        raise ValueError("use_heed cannot honour a mask of queries by keys, or a paged cache")
    return mask


def attend(file: str, q: Tensor, k: Tensor, v: Tensor, mask: Mask, **own: Any) -> Tensor:
    """Writes in the order that the next layer reads: (batch, position, head, feature)."""
    expect(mask.key_count == k.shape[2], f"a mask of {mask.key_count} keys on {k.shape[2]}")
    batch, heads, queries, _ = q.shape
    out = q.new_empty(batch, queries, heads, v.shape[3])
    if mask.key_ranges is not None:
        own["key_starts"], own["key_lengths"] = mask.key_ranges.expand(2, batch)
    kernel = kernel_for(file, q.dtype)
    kernel(q, k, v, out=out.transpose(1, 2), query_offset=mask.query_offset, **own)
    return out


def attention(
    layer: Any,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    attention_mask: object,
    scaling: float | None = None,
    dropout: float = 0.0,
    is_causal: bool | None = None,
    position_ids: Tensor | None = None,
    position_bias: Tensor | None = None,
    **others: Any,
) -> Result:
    """What the layers of GPT-2, T5 and Llama call."""
    refuse_unknown(others)
    mask = expect_own(attention_mask)
    expect(dropout == 0, "dropout; call model.eval()")
    expect(is_causal in (None, mask.causal), f"is_causal={is_causal} with this layer's mask")
    if not getattr(layer, "is_cross_attention", False):
        mask = with_texts(mask, position_ids)
    own = {"scale": scaling, "causal": mask.causal}

    if layer.config.model_type == "t5":
        expect(mask.texts is None, "packed texts in T5")
        if position_bias is not None and position_bias.ndim == 2:  # cross-attention gets zeros
            expect(mask.causal == layer.is_decoder, "a decoder that is not causal")
            own |= {"table": position_bias, "max_distance": layer.relative_attention_max_distance}
            return attend("t5.cpp", q, k, v, mask, **own), None
        is_cross_attention = layer.is_decoder and not mask.causal
        expect(is_cross_attention, "a position_bias of queries by keys; call it on this model")
    else:
        expect(position_bias is None, "position_bias")
    if mask.texts is None:
        return attend("plain.cpp", q, k, v, mask, **own), None

    # Keys in the cache belong to the first text.
    texts = mask.texts.expand(q.shape[0], -1)
    room = (mask.query_offset, k.shape[2] - mask.query_offset - q.shape[2])
    own |= {"q_texts": texts, "k_texts": torch.nn.functional.pad(texts, room)}
    return attend("packed.cpp", q, k, v, mask, **own), None


def t5_table(layer: Any, *_: Any, **__: Any) -> Tensor:
    """Stands in for the bias of queries by keys, which the first layer hands to the others."""
    return layer.relative_attention_bias.weight


def llama_forward(layer: Any, rotary: Any, hidden_states: Tensor, **keywords: Any) -> Result:
    """RoPE inside the kernel, where positions follow the rows. A cache holds turned keys, so with
    one the layer turns them itself, and then calls `attention`."""
    others = dict(keywords)
    mask = expect_own(others.pop("attention_mask"))
    is_in_order = bool((others.pop("position_ids").diff() == 1).all())
    if others.pop("cache") is not None or not (mask.causal and is_in_order) or layer.training:
        return type(layer).forward(layer, hidden_states, **keywords)
    del others["position_embeddings"]
    expect(others.pop("is_causal", None) is not False, "is_causal=False with a causal mask")
    refuse_unknown(others)

    q, k, v = (
        project(hidden_states).unflatten(2, (-1, layer.head_dim)).transpose(1, 2)
        for project in (layer.q_proj, layer.k_proj, layer.v_proj)
    )
    own = {"scale": layer.scaling, "frequencies": rotary.inv_freq.float()}
    return layer.o_proj(attend("llama.cpp", q, k, v, mask, **own).flatten(2)), None


def bloom_forward(
    layer: Any,
    slopes: Tensor,
    hidden_states: Tensor,
    residual: Tensor,
    alibi: Tensor,
    attention_mask: object,
    layer_past: Any = None,
    **others: Any,
) -> Result:
    """`alibi` is the slopes times the position, which the kernel works out for itself."""
    refuse_unknown(others)
    mask = expect_own(attention_mask)
    expect(mask.causal, "a BLOOM that is not causal")
    has_dropout = layer.attention_dropout.p > 0 or layer.hidden_dropout > 0
    expect(not (layer.training and has_dropout), "dropout; call model.eval()")
    expect(not (layer.slow_but_exact and layer.pretraining_tp > 1), "slow_but_exact")

    fused = layer.query_key_value(hidden_states).unflatten(2, (layer.num_heads, 3, -1))
    q, k, v = fused.permute(3, 0, 2, 1, 4)
    if layer_past is not None:
        k, v = layer_past.update(k, v, layer.layer_idx)
    out = attend("../kernel/alibi.cpp", q, k, v, mask, slopes=slopes.to(q.device))
    return residual + layer.dense(out.flatten(2)), None


def refuse_weights(model: Any, _: Any, keywords: dict[str, Any]) -> None:
    """A hook, since GPT-2 does not tell its layers that their weights are wanted."""
    wanted = keywords.get("output_attentions", model.config.output_attentions)
    expect(not wanted, "output_attentions")


def attention_layers(model: Any) -> list[Any]:
    names = {"GPT2Attention", "T5Attention", "LlamaAttention", "BloomAttention"}
    return [layer for layer in model.modules() if type(layer).__name__ in names]


def use_heed(model: Any) -> None:
    def replace(method: str, function: Callable[..., Any], *arguments: Any) -> None:
        for layer in attention_layers(model):
            setattr(layer, method, functools.partial(function, layer, *arguments))

    match model.config.model_type:
        case "gpt2":
            model.base_model.register_forward_pre_hook(refuse_weights, with_kwargs=True)
        case "t5":
            replace("compute_bias", t5_table)
        case "llama":
            rotary = model.base_model.rotary_emb
            if rotary.rope_type in {"default", "linear", "llama3"}:  # their frequencies are fixed
                replace("forward", llama_forward, rotary)
        case "bloom":
            bias = build_alibi_tensor(torch.ones(1, 2), model.config.n_head, torch.float32)
            replace("forward", bloom_forward, bias[:, 0, 1])
        case other:
            raise ValueError(f"this {other} is not a GPT-2, T5, Llama or BLOOM")

    for part in model.modules():
        if hasattr(part, "config"):
            part.config._attn_implementation = "heed"


AttentionInterface.register("heed", attention)
AttentionMaskInterface.register("heed", describe_mask)
