import numpy as np
import pytest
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
