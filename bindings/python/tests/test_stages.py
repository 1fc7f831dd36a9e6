"""Variants that are written with stages, against their definitions."""

import copy
import math
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from definition import SLOPES, alibi_bias, assert_close, attend, operands

import heed
from heed.placeholders import k_pos, q_pos, score

QUERY, KEY = np.arange(51, 70)[:, None], np.arange(70)


def mine(window=40, cap=30):
    return (
        heed.Modify(cap * heed.tanh(score / cap))
        | heed.AlibiBias(SLOPES)
        | heed.Mask((k_pos <= q_pos) & (q_pos - k_pos < window))
        | heed.Softmax()
    )


def products(q, k):
    return q.astype(np.float64) @ np.repeat(k, 2, 1).swapaxes(2, 3) / 8


def expected_of_mine(q, k, v, window=40, cap=30):
    s = products(q, k)
    return attend(q, k, v, cap * np.tanh(s / cap) - s + alibi_bias(window=window))


def test_new_values_never_build_again(capfd):
    q, k, v = operands()
    lse = np.empty((2, 4, 19), np.float32)
    assert_close(mine()(q, k, v, lse=lse), expected_of_mine(q, k, v)[0])
    assert_close(lse, expected_of_mine(q, k, v)[1])
    capfd.readouterr()
    again = pickle.loads(pickle.dumps(copy.deepcopy(mine(7, 2))))
    found = heed.run(heed.Scores(*map(torch.tensor, (q, k))) | again | heed.Values(torch.tensor(v)))
    assert_close(found, expected_of_mine(q, k, v, 7, 2)[0])
    assert capfd.readouterr().err == ""


def test_writes_each_rows_greatest_score():
    q, k, v = operands()
    row_max = np.empty((2, 4, 19), np.float32)
    mine()(q, k, v, row_max=row_max)
    assert_close(row_max, (30 * np.tanh(products(q, k) / 30) + alibi_bias(window=40)).max(-1))


def test_selected_keys_give_moba_and_its_gradients():
    example = runpy.run_path(Path(__file__).parents[3] / "examples/models/moba.py")
    assert example["main"]() == 0
    x = torch.zeros(1, 1, 8, 32, requires_grad=True)
    too_far = heed.SelectedKeys(torch.full((1, 1, 8, 1), 2), 4) | heed.CausalMask() | heed.Softmax()
    with pytest.raises(heed.Error, match="indices has 2 at batch 0, head 0, query 0"):
        too_far(x, x, x)


def test_its_source_builds_as_a_file(tmp_path):
    (tmp_path / "mine.cpp").write_text(mine().source())
    q, k, v = operands()
    found = heed.build(tmp_path / "mine.cpp")(q, k, v, **mine().arguments())
    assert_close(found, expected_of_mine(q, k, v)[0])


def test_every_mask_and_bias():
    random = np.random.default_rng(0)
    q, k, _ = operands()
    ids, blocks = heed.document_ids([0, 30, 60, 70]), random.random((9, 9)) < 0.5
    dense, bias = random.random((19, 70)) < 0.9, random.random((4, 19, 70))
    relative, buckets = random.random(7), random.random((4, 4))
    masks = heed.any_of(
        heed.CausalMask() & heed.DilatedWindow(40, 3) & ~heed.SlidingWindow(4),
        heed.PrefixMask([2, 5]),
        heed.ChunkMask(6) & heed.DocumentMask(ids),
        heed.BlockMask(blocks, 8) & heed.NeighborhoodMask(7, 10, 7),
    )
    biases = (
        heed.SoftCap(2)
        | heed.RelativeBias(relative, 3)
        | heed.BucketedBias(buckets, heed.Buckets.one_way, 8)
        | heed.DenseBias(bias)
    )
    found = (biases | masks | heed.DenseMask(dense)).weights(q, k)

    distance = QUERY - KEY
    left = np.clip(QUERY % 10 - 3, 0, 3)
    kept = (
        ((distance >= 4) & (distance < 40) & (distance % 3 == 0))
        | (np.array([2, 5])[:, None, None, None] > KEY)
        | ((QUERY // 6 == KEY // 6) & (np.digitize(QUERY, [30, 60]) == np.digitize(KEY, [30, 60])))
        | (blocks[QUERY // 8, KEY // 8] & (left <= KEY % 10) & (left + 7 > KEY % 10))
    )
    scores = 2 * np.tanh(products(q, k) / 2) + relative[np.clip(-distance, -3, 3) + 3] + bias
    scores += buckets.T[:, np.digitize(distance, [1, 2, 4])]
    assert_close(found, np.where(kept & dense, scores, -np.inf))


def test_stages_on_operands_and_shaws_tables_have_gradients():
    torch.manual_seed(0)
    q, k, v = (torch.randn(2, 2, 9, 4, dtype=torch.float64, requires_grad=True) for _ in range(3))
    of_keys, of_values = (torch.randn(5, 4, requires_grad=True) for _ in range(2))
    sinks = torch.randn(2, requires_grad=True)
    of_q, of_v = (torch.randn(n, dtype=torch.float64, requires_grad=True) for n in (4, (2, 4)))
    by_item = 9 * torch.rand(2, 9, 2, dtype=torch.float64)
    m_rope = heed.Rope(heed.Pairs.halves).tables(by_item.cos(), by_item.sin())
    rope, positions = heed.Rope(heed.Pairs.halves).theta(50), heed.sinusoidal_table(9, 4)
    stages = heed.RelativeKeys(of_keys, 2) | heed.Softmax().sinks(sinks) | heed.Reweight(3)
    stages |= heed.RelativeValues(of_values, 2)
    found = stages(
        q | heed.RmsNorm(of_q, 1e-6) | rope,
        k | heed.AddPositions(positions) | rope,
        v | m_rope | heed.RmsNorm(of_v, 0.5),
    )

    angles = torch.arange(9.0, dtype=torch.float64)[:, None] / torch.tensor([1, math.sqrt(50)])

    def turned(x, angles=angles):
        z = torch.complex(x[..., :2], x[..., 2:]) * torch.exp(1j * angles)
        return torch.cat([z.real, z.imag], -1)

    waves = torch.arange(9.0)[:, None] / torch.tensor([1, 100])
    keys = turned(k + torch.stack([waves.sin(), waves.cos()], -1).flatten(1))
    queries = turned(torch.rms_norm(q, [4], of_q, 1e-6))
    values = torch.rms_norm(turned(v, by_item[:, None]), [4], eps=0.5) * of_v[:, None]
    entry = (torch.arange(9) - torch.arange(9)[:, None]).clamp(-2, 2) + 2
    scores = (queries[..., None, :] * (keys[..., None, :, :] + of_keys[entry])).sum(-1) / 2
    weights = 3 * scores.exp() / (scores.exp().sum(-1, True) + sinks.exp()[:, None, None])
    expected = (weights[..., None] * (values[..., None, :, :] + of_values[entry])).sum(-2)
    learned = (q, k, v, of_keys, of_values, sinks, of_q, of_v)
    both = [(x, *torch.autograd.grad(x.sin().sum(), learned)) for x in (found, expected)]
    torch.testing.assert_close(*both, atol=1e-5, rtol=1e-5)


def test_a_cpp_file_may_hold_the_whole_pipeline():
    q, k, v = operands()
    frequencies = 0.7 ** np.arange(q.shape[-1] // 2, dtype=np.float32)
    kernel = heed.build(Path(__file__).parents[3] / "examples/kernel/rope.cpp")

    def turned(x, positions):
        real, imaginary = np.split(x, 2, -1)
        z = (real + 1j * imaginary) * np.exp(1j * positions * frequencies.astype(float))
        return np.concatenate([z.real, z.imag], -1)

    expected, _ = attend(
        turned(q, QUERY), turned(k, KEY[:, None]), v, np.where(KEY <= QUERY, 0, -np.inf)
    )
    assert_close(kernel(q, k, v, frequencies=frequencies), expected)


def test_weights_of_a_pointwise_normaliser_with_dropout():
    q, k, _ = operands()
    found = (heed.Sigmoid(-2) | heed.Dropout(0.25, seed=5)).weights(q, k)
    assert (found == 0).mean() == pytest.approx(0.25, abs=0.02)
    assert_close(found, (found != 0) / (1 + np.exp(2 - products(q, k))) / 0.75)


def test_takes_a_paged_cache():
    q, k, v = operands()
    pages = np.arange(20)[::-1].reshape(2, 10).copy()
    pools = [x.reshape(2, 2, 10, 7, -1).swapaxes(1, 2).reshape(20, 2, 7, -1) for x in (k, v)]
    caches = [heed.Paged(pool[::-1].copy(), pages) for pool in pools]
    assert_close(mine()(q, *caches), expected_of_mine(q, k, v)[0])


def test_merges_two_sets_of_keys():
    q, k, v = operands()
    parts = []
    for keys in (slice(0, 60), slice(60, 70)):  # the first queries see none of the second
        lse = np.empty((2, 4, 19), np.float32)
        where = {"query_offset": 51, "key_offset": keys.start}
        parts += [mine()(q, k[:, :, keys], v[:, :, keys], lse=lse, **where), lse]
    for convert in (np.asarray, torch.tensor):
        found = heed.merge(*map(convert, parts))
        for x, expected in zip(found, expected_of_mine(q, k, v), strict=True):
            assert_close(x, expected)


def test_alibi_slopes():
    assert_close(heed.alibi_slopes(6), 2.0 ** np.array([-2, -4, -6, -8, -1, -3]))


def pipeline():
    q, k, v = map(torch.tensor, operands())
    return heed.Scores(q, k) | heed.CausalMask() | heed.Softmax() | heed.Values(v)


def test_explains_and_follows_pytorchs_threads(capsys):
    before = torch.get_num_threads()
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            heed.explain(pipeline())
            text = capsys.readouterr().out
            assert "k_pos <= q_pos" in text
            assert f"for {threads} thread" in text
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)


def test_verifies():
    verdict = heed.verify(pipeline())
    assert verdict
    assert verdict.message().startswith("heed")


def test_draws():
    picture = heed.draw(heed.CausalMask(), tokens=300)
    assert "50.2% of the pairs are kept" in str(picture)
    assert "<svg" in picture._repr_svg_()
    assert "19 queries down, 70 keys across" in str(heed.draw(pipeline()))
