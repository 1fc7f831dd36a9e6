"""Runs a model with its own attention and with Heed's, and compares tokens, logits and time."""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import torch
import transformers
from swap import attention_layers, use_heed
from torch import Tensor

TOLERANCE = 1e-3
NEW_TOKENS = 24
PROMPTS = [
    "translate English to German: The bridge was closed all week, so we took the ferry.",
    "Once upon a time",
    "summarize: " + "The river rose in the night, and by morning the lower fields were gone. " * 12,
]


def load(name: str, dtype: str, **options: str) -> Any:
    is_pair = transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
    kind = transformers.AutoModelForSeq2SeqLM if is_pair else transformers.AutoModelForCausalLM
    return kind.from_pretrained(name, dtype=dtype, **options).eval()


def generate(model: Any, batch: Any) -> tuple[Tensor, Tensor]:
    """The greedy tokens, and the logits of each step."""
    made = model.generate(
        **batch,
        do_sample=False,
        max_new_tokens=NEW_TOKENS,
        output_logits=True,
        return_dict_in_generate=True,
    )
    return made.sequences, torch.stack(made.logits)


def forward(model: Any, tokens: Tensor, mask: Tensor) -> Tensor:
    """The logits of the tokens in use. A decoder reads the same tokens as its encoder."""
    decoder = {"decoder_input_ids": tokens, "decoder_attention_mask": mask}
    more = decoder if model.config.is_encoder_decoder else {}
    return model(input_ids=tokens, attention_mask=mask, use_cache=False, **more).logits[mask.bool()]


def attention_seconds(model: Any, tokens: Tensor) -> float:
    """The time in the attention layers, less that in their projections."""
    total = 0.0

    def clock(sign: int) -> Any:
        def hook(*_: Any) -> None:
            nonlocal total
            total += sign * time.perf_counter()

        return hook

    hooks = []
    for layer in attention_layers(model):
        projections = [
            part for part in layer.children() if not isinstance(part, torch.nn.Embedding)
        ]
        for part, sign in [(layer, 1), *((projection, -1) for projection in projections)]:
            hooks.append(part.register_forward_pre_hook(clock(-sign)))
            hooks.append(part.register_forward_hook(clock(sign)))
    more = {"decoder_input_ids": tokens} if model.config.is_encoder_decoder else {}
    model.base_model(input_ids=tokens, use_cache=False, **more)
    for hook in hooks:
        hook.remove()
    return total


def report(case: str, theirs: Tensor, ours: Tensor, same_tokens: bool, noise: float = 0) -> bool:
    gap = (theirs - ours).abs().max().item() if same_tokens else float("nan")
    print(f"{case:<24} tokens {'equal' if same_tokens else 'DIFFER'}, logits within {gap:.1e}")
    return gap <= max(TOLERANCE, 2 * noise)


@torch.no_grad()
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--length", type=int, default=1024, help="of the timed input; 0 for none")
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float32")
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    # As scripts/run does, install what a build lacks.
    setup = Path(__file__).resolve().parents[2] / "scripts/setup"
    done = subprocess.run([setup, "--prefix", "library"], stdout=subprocess.DEVNULL)
    if done.returncode != 0:
        return done.returncode

    theirs, ours = load(options.model, options.dtype), load(options.model, options.dtype)
    use_heed(ours)
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token

    def encode(prompts: list[str], side: str) -> Any:
        return tokenizer(prompts, padding=True, padding_side=side, return_tensors="pt")

    side = "right" if theirs.config.is_encoder_decoder else "left"
    results = []
    for case, prompts in [("one prompt", PROMPTS[:1]), (f"padded on the {side}", PROMPTS)]:
        (tokens, logits), (our_tokens, our_logits) = (
            generate(model, encode(prompts, side)) for model in (theirs, ours)
        )
        results.append(report(case, logits, our_logits, torch.equal(tokens, our_tokens)))
    batch = encode(PROMPTS, "right")
    eager = load(options.model, options.dtype, attn_implementation="eager")
    logits, our_logits, eager_logits = (
        forward(model, batch.input_ids, batch.attention_mask) for model in (theirs, ours, eager)
    )
    # GPT-2 has logits so large that rounding alone can move them by more than the tolerance.
    noise = (logits - eager_logits).abs().max().item()
    same = torch.equal(logits.argmax(1), our_logits.argmax(1))
    results.append(report("every position, padded", logits, our_logits, same, noise))
    print(f"{'':<24} transformers' eager attention: within {noise:.1e} of its default")

    if options.length > 0:
        tokens = batch.input_ids[-1].repeat(options.length)[None, : options.length]
        rounds = [[attention_seconds(model, tokens) for model in (theirs, ours)] for _ in range(3)]
        before, after = (1e3 * min(times) for times in zip(*rounds, strict=True))
        print(
            f"attention on {options.length} tokens: {before:.1f} ms with transformers"
            f" ({theirs.config._attn_implementation}), {after:.1f} ms with Heed"
        )
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
