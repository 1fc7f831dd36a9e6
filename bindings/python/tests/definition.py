"""Attention by its definition, in float64."""

import numpy as np

SLOPES = np.float32([0.5, 0.25, 0.125, 0.0625])


def operands(queries=19, keys=70, dtype=np.float32):
    random = np.random.default_rng(1)
    shapes = [(2, 4, queries, 64), (2, 2, keys, 64), (2, 2, keys, 128)]
    return [random.standard_normal(shape).astype(dtype) for shape in shapes]


def attend(q, k, v, bias=0.0, scale=0.125):
    """The output and the log-sum-exp."""
    k, v = (np.repeat(x.astype(np.float64), q.shape[1] // x.shape[1], axis=1) for x in (k, v))
    weights = np.exp(scale * q @ k.swapaxes(2, 3) + bias)
    sums = weights.sum(3)
    return weights @ v / sums[..., None], np.log(sums)


def alibi_bias(queries=19, keys=70, window=np.inf):
    distance = np.arange(keys - queries, keys)[:, None] - np.arange(keys)
    kept = (distance >= 0) & (distance < window)
    return np.where(kept, -SLOPES[:, None, None] * distance, -np.inf)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=2e-5, atol=2e-5)
