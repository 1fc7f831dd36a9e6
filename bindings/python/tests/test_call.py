import shutil
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from definition import SLOPES, alibi_bias, assert_close, attend, operands

import heed


def test_returns_a_new_array(alibi):
    q, k, v = operands()
    out = alibi(q, k, v, slopes=SLOPES, window=None)
    assert (type(out), out.dtype) == (np.ndarray, np.float32)
    assert_close(out, attend(q, k, v, alibi_bias())[0])


@pytest.mark.parametrize("window", [5, np.int8(5), np.array(5)])
def test_writes_out_and_lse(alibi, window):
    q, k, v = operands()
    out, lse = np.empty((2, 19, 4, 128), np.float32).swapaxes(1, 2), np.empty((2, 4, 19))
    assert alibi(q, k, v, out=out, lse=lse, slopes=SLOPES, window=window, scale=np.half(0.5)) is out
    expected = attend(q, k, v, alibi_bias(window=5), scale=0.5)
    assert_close(out, expected[0])
    assert_close(lse, expected[1])


def test_reads_views_in_place(alibi):
    q, k, v = operands(keys=4000)
    q, k, v = np.asfortranarray(q), np.broadcast_to(k[:1, :, ::2], (2, 2, 2000, 64)), v[:, :, 1::2]
    tracemalloc.start()
    out = alibi(q, k, v, slopes=SLOPES)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < out.nbytes + q.nbytes
    assert_close(out, attend(q, k, v, alibi_bias(keys=2000))[0])


def test_takes_a_padded_cache(alibi):
    q, k, v = operands()
    k[1, :, 40:] = v[1, :, 40:] = np.nan
    out = alibi(q, k, v, slopes=SLOPES, cache_lengths=np.array([70, 40]))
    assert_close(out[1:], attend(q[1:], k[1:, :, :40], v[1:, :, :40], alibi_bias(keys=40))[0])


def test_takes_empty_operands(alibi):
    assert alibi(*operands(queries=0), slopes=SLOPES).shape == (2, 4, 0, 128)
    assert not alibi(*operands(keys=0), slopes=SLOPES).any()


class Foreign:
    """A tensor of another library, from before DLPack 1.0."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


def test_takes_any_producer_and_gives_its_tensors_back(alibi):
    q, k, v = operands()
    before = [sys.getrefcount(x) for x in (q, k, v)]
    assert_close(alibi(Foreign(q), Foreign(k), v, slopes=SLOPES), attend(q, k, v, alibi_bias())[0])
    assert [sys.getrefcount(x) for x in (q, k, v)] == before


def test_serves_threads_from_two_libraries(alibi, mixed):
    q, k, v = operands()
    gains, kept = np.zeros((4, 70), np.float32), np.arange(70) == 3
    sigmoid = 1 / (1 + np.exp(-0.25 * q @ np.repeat(k[:, :, 3, :, None], 2, axis=1)))

    def check(window):
        expected = attend(q, k, v, alibi_bias(window=window))[0]
        assert_close(alibi(q, k, v, slopes=SLOPES, window=window), expected)
        assert_close(
            mixed(q, k, v, gains=gains, kept=kept), sigmoid * np.repeat(v[:, :, 3:4], 2, 1)
        )

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(1, 20)))


Q, K, V = operands()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"q": Q.astype(np.float64)}, "q has type float64, expected float32"),
        ({"q": Q[0]}, "q has rank 3, expected 4"),
        ({"q": None}, "q is missing"),
        ({"v": 1.5}, "v is a real number, expected a tensor"),
        ({"k": K[:, :, ::-1]}, "k has stride -64 on axis 2"),
        ({"k": K.astype(">f4")}, "k cannot be used through DLPack"),
        ({"slopes": [1, 2, 3, 4]}, "slopes has type list, expected a tensor"),
        ({"slopes": SLOPES[:3]}, r"slopes has shape \(3\), expected \(4\)"),
        ({"window": "wide"}, "window has type str, expected a number"),
        ({"window": 2**64}, "window is 18446744073709551616"),
        ({"slope": SLOPES}, "slope is not a parameter"),
        ({"out": np.broadcast_to(np.float32(0), (2, 4, 19, 128))}, "out .* is read-only"),
        ({"lse": Q[..., 0]}, "lse overlaps q"),
        ({"stream": 8}, "a stream is given"),
    ],
)
def test_refuses_by_name(alibi, changes, words):
    with pytest.raises(heed.Error, match=words):
        alibi(**{"q": Q, "k": K, "v": V, "slopes": SLOPES, **changes})


def test_describes_itself(alibi, mixed):
    assert (alibi.name, alibi.head_dims, mixed.head_dims) == ("windowed", (64, 128), ())
    assert mixed.parameters["gains"] == heed.Parameter(
        2,
        False,
        ("float32", "bfloat16"),
        optional=False,
        written=False,
        gradient=False,
        default=None,
    )
    assert mixed.parameters["scale"].default == 1.5
    assert alibi.parameters["window"].default == 2**31 - 1
    assert alibi.parameters["lse"].written


def test_loads_what_is_at_the_path_now(alibi, mixed, tmp_path):
    path = tmp_path / "kernel.so"
    with pytest.raises(FileNotFoundError):
        heed.load(path)
    for kernel in (alibi, mixed):
        path.unlink(missing_ok=True)
        shutil.copy(kernel.path, path)
        assert heed.load(path).name == kernel.name


def test_refuses_another_library():
    with pytest.raises(OSError, match="is not a Heed kernel"):
        heed.load(np._core._multiarray_umath.__file__)
