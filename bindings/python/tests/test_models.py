"""examples/models/swap.py on tiny models with random weights, against their own attention."""

import copy
from pathlib import Path

import pytest
import torch
import transformers
from torch.testing import assert_close

TOKENS = {"vocab_size": 50, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": None}
LARGE_WEIGHTS = {"initializer_range": 0.3}  # so that attention is far from uniform
CONFIGS = {
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4, **LARGE_WEIGHTS},
    "llama": {
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        **LARGE_WEIGHTS,
    },
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 4, **LARGE_WEIGHTS},
    "t5": {"d_model": 32, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 4},
}
IDS = torch.randint(2, 50, (2, 7), generator=torch.Generator().manual_seed(0))
LEFT_PADDED = (torch.arange(7) >= torch.tensor([[0], [3]])).long()


@pytest.fixture(autouse=True)
def inference(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "examples/models")
    with torch.no_grad():
        yield


def pair(family, **changes):
    """A model with its own attention, and the same with Heed's."""
    from swap import use_heed

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **TOKENS, **CONFIGS[family], **changes)
    if family == "t5":
        config.decoder_start_token_id = 0
        theirs = transformers.AutoModelForSeq2SeqLM.from_config(config).eval()
    else:
        theirs = transformers.AutoModelForCausalLM.from_config(config).eval()
    ours = copy.deepcopy(theirs)
    use_heed(ours)
    return theirs, ours


def assert_same(found, expected):
    assert_close(found, expected, atol=2e-4, rtol=0)


def generated(model, **options):
    made = model.generate(
        IDS, max_new_tokens=6, output_logits=True, return_dict_in_generate=True, **options
    )
    return made.sequences, torch.stack(made.logits)


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"use_cache": False}, {"num_beams": 2}, {"cache_implementation": "static"}]
)
@pytest.mark.parametrize("family", CONFIGS)
def test_generates_as_the_model_does(family, options, padded):
    theirs, ours = pair(family)
    mask = LEFT_PADDED if padded else torch.ones_like(IDS)
    assert_same(*(generated(model, attention_mask=mask, **options) for model in (ours, theirs)))


@pytest.mark.parametrize("family", ["gpt2", "llama", "bloom"])
def test_fills_a_static_cache_in_pieces(family):
    theirs, ours = pair(family)
    cache = transformers.StaticCache(ours.config, max_cache_len=20)
    pieces = [ours(piece, cache=cache).logits for piece in IDS.split([3, 1, 3], 1)]
    assert_same(torch.cat(pieces, 1), theirs(IDS).logits)


@pytest.mark.parametrize(
    "options", [{"use_cache": False}, {"use_cache": True}, {"attention_mask": torch.ones(2, 7)}]
)
@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_keeps_packed_texts_apart(family, options):
    theirs, ours = pair(family)
    positions = torch.tensor([[0, 1, 2, 3, 0, 1, 2]])
    alone = [theirs(text).logits for text in IDS.split([4, 3], 1)]
    assert_same(ours(IDS, position_ids=positions, **options).logits, torch.cat(alone, 1))


@pytest.mark.parametrize(
    "options",
    [
        {"position_ids": torch.tensor([[0, 1, 5, 6, 7, 20, 21]]), "use_cache": True},
        {"position_ids": torch.tensor([[0, 1, 5, 6, 7, 20, 21]]), "use_cache": False},
        {"position_ids": 9 + torch.arange(7)[None], "use_cache": False},
        {"is_causal": False, "use_cache": False},
    ],
)
@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_honours(family, options):
    assert_same(*(model(IDS, **options).logits for model in pair(family)))


@pytest.mark.parametrize("cached", [4, 5, 6])
@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_refuses_a_cache_that_holds_an_earlier_text(family, cached):
    ours, cache = pair(family)[1], transformers.DynamicCache()
    positions = torch.tensor([[0, 1, 2, 3, 0, 1, 2]])
    ours(IDS[:, :cached], position_ids=positions[:, :cached], cache=cache)
    with pytest.raises(ValueError, match="position_ids that start again"):
        ours(IDS[:, cached:], position_ids=positions[:, cached:], cache=cache)


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_takes_chunks_that_are_all_padding(family):
    options = {"attention_mask": LEFT_PADDED, "prefill_chunk_size": 1}
    assert_same(*(generated(model, **options) for model in pair(family)))


def test_refuses_a_t5_that_has_only_the_config():
    ours = pair("t5")[1]
    with pytest.raises(ValueError, match="position_bias"):
        type(ours)(ours.config).eval()(IDS, decoder_input_ids=IDS)


def test_honours_a_cache_that_slides():
    assert_same(*(generated(model) for model in pair("llama", sliding_window=4)))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"attention_mask": torch.ones(2, 1, 7, 7, dtype=torch.bool)}, "queries by keys"),
        ({"attention_mask": torch.tensor([[1, 1, 0, 1, 1, 1, 1]] * 2)}, "hole"),
        ({"output_attentions": True}, "output_attentions"),
        ({"sliding_window": 4}, "sliding_window"),
        ({"softcap": 30.0}, "softcap"),
        ({"s_aux": torch.zeros(4)}, "s_aux"),
        ({"position_bias": torch.zeros(1, 4, 7, 7)}, "position_bias"),
        ({"cu_seq_lens_q": torch.tensor([0, 4, 7])}, "cu_seq_lens_q"),
        ({"something_new": 0}, "something_new"),
    ],
)
@pytest.mark.parametrize("use_cache", [False, True])
@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_refuses(family, use_cache, options, words):
    with pytest.raises(ValueError, match=words):
        pair(family)[1](IDS, use_cache=use_cache, **options)


@pytest.mark.parametrize(
    ("family", "changes"),
    [("gpt2", {}), ("llama", {"attention_dropout": 0.1}), ("bloom", {"hidden_dropout": 0.1})],
)
def test_refuses_dropout(family, changes):
    with pytest.raises(ValueError, match="dropout"):
        pair(family, **changes)[1].train()(IDS, use_cache=False)
