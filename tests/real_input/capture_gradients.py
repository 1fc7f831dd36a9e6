"""Writes data/gradients: PyTorch's gradients of one attention, in float64 and in 16 bits."""

from pathlib import Path

import numpy as np
import torch

FOLDER = Path(__file__).parent / "data/gradients"
SHAPES = {
    "q": (1, 2, 100, 32),
    "k": (1, 1, 140, 32),
    "v": (1, 1, 140, 32),
    "table": (2, 33),
    "bias": (100, 140),
    "keys": (9, 32),
}


def gradients(
    inputs: dict[str, torch.Tensor], d_out: torch.Tensor, dtype: torch.dtype
) -> list[torch.Tensor]:
    """Shaw's keys, a soft cap, a relative bias, a dense bias and a causal mask."""
    leaves = [x.to(dtype, copy=True).requires_grad_() for x in inputs.values()]
    q, k, v, table, bias, keys = leaves
    distance = torch.arange(140) - torch.arange(40, 140)[:, None]
    products = q @ k.mT + (q @ keys.T)[:, :, torch.arange(100)[:, None], distance.clamp(-4, 4) + 4]
    scores = 8 * torch.tanh(products / 32**0.5 / 8) + table[:, distance.clamp(-16, 16) + 16] + bias
    out = scores.masked_fill(distance > 0, -torch.inf).softmax(-1) @ v
    return [x.double() for x in torch.autograd.grad(out, leaves, d_out.to(dtype))]


def main() -> None:
    """The inputs are exact in both 16-bit types. errors.npy has each type's worst, by input."""
    torch.manual_seed(0)
    FOLDER.mkdir(exist_ok=True)
    inputs = {name: (torch.randn(shape) * 32).round() / 32 for name, shape in SHAPES.items()}
    d_out = (torch.randn(SHAPES["q"]) * 32).round() / 32
    exact = gradients(inputs, d_out, torch.float64)
    errors = [
        [(x - y).abs().max() for x, y in zip(gradients(inputs, d_out, dtype), exact, strict=True)]
        for dtype in (torch.float16, torch.bfloat16)
    ]
    np.save(FOLDER / "errors.npy", np.array(errors, np.float32))
    np.save(FOLDER / "d_out.npy", d_out.half().numpy())
    for (name, x), gradient in zip(inputs.items(), exact, strict=True):
        np.save(FOLDER / f"{name}.npy", x.half().numpy())
        np.save(FOLDER / f"d_{name}.npy", gradient.float().numpy())


if __name__ == "__main__":
    main()
