import numpy as np
import pytest
from definition import SLOPES, operands

import heed

KEPT = np.arange(70) % 3 != 0


def test_gives_the_gradients_of_the_definition(mixed):
    q, k, v = operands()
    gains = np.random.default_rng(3).standard_normal((4, 70), np.float32)
    out = mixed(q, k, v, gains=gains, kept=KEPT)
    d_out = np.cos(out)
    found = {
        f"d_{name}": np.full_like(x, np.nan)
        for name, x in {"q": q, "k": k, "v": v, "gains": gains}.items()
    }
    mixed.backward(q, k, v, out=out, d_out=d_out, gains=gains, kept=KEPT, **found)

    k, v = (np.repeat(x.astype(np.float64), 2, axis=1) for x in (k, v))
    weights = KEPT / (1 + np.exp(-0.25 * q @ k.swapaxes(2, 3) - 1.5 * gains[:, None]))
    d_scores = (d_out @ v.swapaxes(2, 3)) * weights * (1 - weights)
    expected = {
        "d_q": 0.25 * d_scores @ k,
        "d_k": (0.25 * d_scores.swapaxes(2, 3) @ q).reshape(2, 2, 2, 70, -1).sum(2),
        "d_v": (weights.swapaxes(2, 3) @ d_out).reshape(2, 2, 2, 70, -1).sum(2),
        "d_gains": 1.5 * d_scores.sum((0, 2)),
    }
    for name, gradient in found.items():
        np.testing.assert_allclose(gradient, expected[name], atol=1e-4, err_msg=name)


def test_says_so_if_there_is_no_backward_pass(alibi):
    q, k, v = operands()
    with pytest.raises(heed.Error, match="no backward pass"):
        alibi.backward(q, k, v, out=alibi(q, k, v, slopes=SLOPES))
