import numpy as np
import pytest
import torch
from definition import SLOPES, alibi_bias, assert_close, attend, operands

import heed

PAGE = 7


def empty_pools(dtype, fill):
    pages = np.random.default_rng(2).permutation(24)[:20].reshape(2, 10)
    return pages, [np.full((24, 2, PAGE, width), fill, dtype) for width in (64, 128)]


def rows_of(pool, pages):
    return np.moveaxis(pool[pages], 2, 1).reshape(2, 2, 70, *pool.shape[3:])


def test_appends_to_pages_token_by_token(alibi):
    q, k, v = operands(queries=70)
    expected = attend(q, k, v, alibi_bias(queries=70))[0]
    pages, pools = empty_pools(np.float32, np.nan)
    for rows in [slice(0, 66), *(slice(n, n + 1) for n in range(66, 70))]:
        new = {"new_k": k[:, :, rows], "new_v": v[:, :, rows]}
        lengths = np.full(2, rows.stop)
        out = alibi(
            q[:, :, rows], *pools, **new, page_table=pages, cache_lengths=lengths, slopes=SLOPES
        )
        assert_close(out, expected[:, :, rows])


def test_quantises_what_it_appends(alibi):
    q, k, v = operands(queries=70)
    pages, pools = empty_pools(np.int8, 0)
    scales = {name: np.zeros((24, 2, PAGE), np.float32) for name in ("k_scales", "v_scales")}
    lengths = np.full(2, 70)
    out = alibi(
        q,
        *pools,
        new_k=k,
        new_v=v,
        page_table=pages,
        cache_lengths=lengths,
        **scales,
        slopes=SLOPES,
    )
    stored = [
        rows_of(x * scale[..., None], pages)
        for x, scale in zip(pools, scales.values(), strict=True)
    ]
    np.testing.assert_allclose(stored[0], k, atol=np.abs(k).max() / 253)
    assert_close(out, attend(q, *stored, alibi_bias(queries=70))[0])


def read_back(alibi, entries, **scale):
    """The numbers that a kernel takes the rows of V for: each item has one key."""
    ones = torch.ones(len(entries), 1, 1, 64)
    return alibi(ones, ones, entries.view(-1, 1, 1, 64), **scale, slopes=torch.ones(1))


def test_reads_every_fp8_value_as_pytorch_does(alibi):
    entries = torch.arange(256, dtype=torch.uint8).view(torch.float8_e4m3fn).view(4, 64)
    found = read_back(alibi, entries, v_scale=1)
    torch.testing.assert_close(found.view(4, 64), entries.float(), rtol=0, atol=0, equal_nan=True)


def test_rounds_to_fp8_as_pytorch_does(alibi):
    exact = torch.arange(127, dtype=torch.uint8).view(torch.float8_e4m3fn).float()
    ties = (exact[1:] + exact[:-1]) / 2
    near = [ties.nextafter(torch.tensor(towards)) for towards in (0.0, 448.0)]
    extremes = torch.tensor([449, 464, 465, 1e38, 1e-40, 0, torch.nan])
    sizes = torch.cat([exact, ties, *near, extremes])
    new = torch.cat([sizes, -sizes]).view(1, 1, -1, 64)
    k, v = torch.zeros(2, *new.shape, dtype=torch.float8_e4m3fn)
    lengths = torch.tensor([new.shape[2]])
    caches = {"new_k": new, "new_v": new, "k_scale": 1, "v_scale": 1, "cache_lengths": lengths}
    alibi(new, k, v, **caches, slopes=torch.ones(1))
    expected = new.clamp(-448, 448).to(torch.float8_e4m3fn)  # older versions do not saturate
    assert torch.equal(k.float().isnan(), new.isnan())
    assert torch.equal(*(x.view(torch.uint8)[~new.isnan()] for x in (k, expected)))


@pytest.mark.parametrize("queries", [1, 70])
def test_appends_fp8_with_fixed_scales(alibi, queries):
    q, k, v = map(torch.from_numpy, operands(queries=70))
    scales = {"k_scale": torch.tensor([0.01, 0.03]), "v_scale": 0.02}
    caches = [torch.zeros_like(x, dtype=torch.float8_e4m3fn) for x in (k, v)]
    settings = {**scales, "cache_lengths": torch.full([2], 70), "slopes": SLOPES}
    alibi(q, *caches, new_k=k, new_v=v, **settings)
    stored = []
    for x, cache, scale in zip((k, v), caches, scales.values(), strict=True):
        factor = torch.as_tensor(scale).view(-1, 1, 1)
        assert torch.equal(cache.float(), (x / factor).clamp(-448, 448).to(cache.dtype).float())
        stored.append((cache.float() * factor).numpy())
    expected = attend(q.numpy(), *stored, alibi_bias(queries=70))[0]
    assert_close(alibi(q[:, :, -queries:], *caches, **settings).numpy(), expected[:, :, -queries:])


def test_wants_one_kind_of_scale_for_a_quantised_cache(alibi):
    entries = torch.zeros(1, 64, dtype=torch.float8_e4m3fn)
    for scales, message in [
        ({}, "v_scales is missing"),
        ({"v_scale": 1, "v_scales": torch.ones(1, 1, 1)}, "v_scales and v_scale are both given"),
        ({"v_scale": 1, "k_scale": 1}, "k_scale is given"),
        ({"v_scale": torch.ones(3)}, "v has 3 scales"),
        ({"v_scale": 0.0}, "the scale of v is 0"),
    ]:
        with pytest.raises(heed.Error, match=message):
            read_back(alibi, entries, **scales)
    with pytest.raises(heed.Error, match="int8 or float8_e4m3fn"):
        read_back(alibi, entries.to(torch.float8_e5m2), v_scale=1)


def test_takes_a_ragged_batch_on_a_16_bit_cache(alibi):
    q, k, v = operands()
    k, v = k.astype(np.float16), v.astype(np.float16)
    packed = np.concatenate([q[:1], q[1:, :, -1:]], axis=2)
    out = alibi(
        packed, k, v, ragged=np.array([0, 19, 20]), cache_lengths=np.full(2, 70), slopes=SLOPES
    )
    expected = attend(q, k, v, alibi_bias())[0]
    assert_close(out, np.concatenate([expected[:1], expected[1:, :, -1:]], axis=2))


def test_appends_nothing_if_it_refuses(alibi):
    q, k, v = operands(queries=70)
    pages, pools = empty_pools(np.float32, 0)
    pages[1, 9] = 24
    with pytest.raises(heed.Error, match=r"24.*item 1|item 1.*24"):
        alibi(
            q,
            *pools,
            new_k=k,
            new_v=v,
            page_table=pages,
            cache_lengths=np.full(2, 70),
            slopes=SLOPES,
        )
    assert not any(pool.any() for pool in pools)


def test_wants_new_values_with_new_keys(alibi):
    q, k, v = operands()
    with pytest.raises(heed.Error, match="new_v is missing"):
        alibi(q, k, v, new_k=q[:, :2], cache_lengths=np.full(2, 70), slopes=SLOPES)
