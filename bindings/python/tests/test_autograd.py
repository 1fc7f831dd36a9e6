import numpy as np
import pytest
import torch
from torch import func
from torch.autograd import forward_ad
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch_definition import attend, attend_with_lse, gradients, operands

import heed


@pytest.fixture
def fused(relative):
    return lambda q, k, v, table, **more: relative(q, k, v, table=table, **more)


def test_passes_gradcheck(fused):
    def with_lse(*inputs):
        lse = torch.empty(inputs[0].shape[:3], dtype=torch.float64)
        return fused(*inputs, lse=lse), lse

    inputs = operands(queries=3, keys=5, grad=True)
    assert all(x.requires_grad for x in with_lse(*inputs))
    assert torch.autograd.gradcheck(with_lse, inputs)


def test_has_gradients_without_a_softmax(mixed):
    q, k, v, _ = (x.float().requires_grad_() for x in operands())
    gains, kept = torch.randn(4, 13, requires_grad=True), torch.arange(13) % 3 != 0
    scores = 0.25 * q @ k.repeat_interleave(2, 1).mT + 1.5 * gains[:, None]
    expected = (scores.sigmoid() * kept) @ v.repeat_interleave(2, 1)
    found = mixed(q, k, v, gains=gains, kept=kept)
    assert_close(*(gradients(x, [q, k, v, gains]) for x in (found, expected)), atol=1e-4, rtol=0)


def test_sums_the_gradients_of_keys_that_the_batch_shares(fused):
    inputs = [operands(grad=True)[0], *operands(batch=1, grad=True)[1:]]
    assert_close(*(gradients(f(*inputs), inputs) for f in (fused, attend)))


def test_recomputes_under_a_checkpoint(fused):
    inputs = operands(grad=True)
    found = checkpoint(fused, *inputs, use_reentrant=False)
    assert_close(gradients(found, inputs), gradients(attend(*inputs), inputs))


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("name", ["out", "lse", "k", "v"])
def test_tells_autograd_what_it_writes(fused, name, mode):
    q, k, v, table = operands(queries=1)
    given = {"k": k, "v": v, "out": attend(q, k, v, table), "lse": q[..., 0].clone()}
    new = {"new_k": k[:, :, :1] + 1, "new_v": v[:, :, :1] + 1, "cache_lengths": np.full(2, 13)}
    weight = torch.ones((), requires_grad=True)
    written, read = (weight * given[name]).sum(), (weight * q).sum()
    with mode():
        fused(q, table=table, **given, **new)
    read.backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        written.backward()


def test_tells_autograd_of_writes_beside_numpy_and_by_backward(relative):
    q, k, v, table = operands()
    out, lse, d_q = attend(q, k, v, table), q[..., 0].clone(), torch.empty_like(q)
    relative(q.numpy(), k, v, table=table, out=out, lse=lse)
    relative.backward(q, k, v, table=table, out=out, lse=lse, d_out=out, d_q=d_q)
    with pytest.raises(heed.Error, match="table is missing"):
        relative(q, k, v, out=out)
    assert [x._version for x in (q, out, lse, d_q)] == [0, 1, 1, 1]


def test_writes_out_in_training(fused):
    inputs = operands(grad=True)
    out = torch.empty(2, 11, 4, 3, dtype=torch.float64)
    fused(*inputs, out=out.transpose(1, 2))
    assert_close(gradients(out, inputs), gradients(attend(*inputs), inputs))


@pytest.mark.parametrize("uses_lse", [False, True])
@pytest.mark.parametrize("places", [[None], [1], [0, 1], [None, None], [1, 1]])
def test_reuses_an_lse_buffer(fused, places, uses_lse):
    buffer = torch.zeros(2, 2, 4, 11, dtype=torch.float64)
    whole = buffer[0].clone()
    views = [whole if place is None else buffer[place] for place in places]
    for step in range(3):
        inputs = operands(seed=step, grad=True)
        found = expected = 0
        for layer, lse in enumerate(views):
            scaled = [x * x.exp() * (layer + 1) / 8 for x in inputs]
            found = found + fused(*scaled, lse=lse).sum() + (lse.sum() if uses_lse else 0)
            scaled = [x * x.exp() * (layer + 1) / 8 for x in inputs]
            out, expected_lse = attend_with_lse(*scaled)
            expected = expected + out.sum() + (expected_lse.sum() if uses_lse else 0)
            assert_close(lse, expected_lse)
        found.sin().backward()  # autograd.grad would stay out of the last step's graph
        assert_close([x.grad for x in inputs], gradients(expected, inputs))


@pytest.mark.parametrize("is_kept", [False, True])
@pytest.mark.parametrize(
    "parts", [list, lambda x: x.flatten(0, 1).chunk(2), torch.no_grad()(lambda x: [x[0], x[1]])]
)
def test_writes_lse_to_any_view_of_a_buffer(fused, parts, is_kept):
    buffer = torch.zeros(2, 2, 4, 11, dtype=torch.float64)
    kept = parts(buffer)
    for step in range(3):
        q, *rest = inputs = operands(seed=step, grad=True)
        found = expected = 0
        for layer, lse in enumerate(kept if is_kept else parts(buffer), 1):
            found = found + fused(layer * q, *rest, lse=lse).sum()
            found = found + (lse if is_kept else buffer[layer - 1]).sum()
            expected = expected + sum(x.sum() for x in attend_with_lse(layer * q, *rest))
        found.sin().backward()
        assert_close([x.grad for x in inputs], gradients(expected, inputs))


def test_keeps_the_history_of_the_rest_of_an_lse_buffer(fused):
    inputs = operands(grad=True)
    other = torch.ones(3, 2, 4, 11, dtype=torch.float64, requires_grad=True)
    buffer = 2 * other
    for place in (0, 1, 1):
        fused(*inputs, lse=buffer[place])
    lse = attend_with_lse(*inputs)[1]
    expected = torch.stack([lse, lse, 2 * other[2]])
    assert_close(*(gradients(x, [*inputs[:2], other]) for x in (buffer, expected)))


@pytest.mark.parametrize("backend", [None, "inductor"])
def test_keeps_numpys_arguments_as_they_were(fused, backend):
    inputs = operands(grad=True)
    starts, scale = np.array([2, 1]), np.array(0.5)
    call = torch.compile(fused, fullgraph=True, backend=backend) if backend else fused
    out = call(*inputs, key_starts=starts, scale=scale)
    starts[:], scale[...] = 0, 3
    expected = attend(*inputs, key_starts=[2, 1], scale=0.5)
    assert_close(gradients(out, inputs), gradients(expected, inputs))


def test_has_first_derivatives_under_torch_func(fused):
    inputs = operands(queries=2, keys=4)
    everything = (0, 1, 2, 3)

    def loss(attention):
        return lambda *given: attention(*given).sin().sum()

    for transform in (
        lambda f: func.grad(loss(f), everything),
        lambda f: func.jacrev(f, everything),
        lambda f: torch.compile(func.grad(loss(f)), fullgraph=True, backend="aot_eager"),
    ):
        assert_close(transform(fused)(*inputs), transform(attend)(*inputs))


@pytest.mark.parametrize("dims", [(0, 0, 0, 0), (2, None, None, None), (None, None, 4, 1)])
def test_works_under_vmap(fused, dims):
    samples = zip(*(operands(seed=seed) for seed in range(3)), strict=True)
    inputs = [
        xs[0] if dim is None else torch.stack(xs, dim)
        for xs, dim in zip(samples, dims, strict=True)
    ]
    for transform in (
        lambda f: func.vmap(f, dims),
        lambda f: func.vmap(func.grad(lambda *xs: f(*xs).sin().sum(), (0, 1, 2, 3)), dims),
        lambda f: func.grad(lambda *xs: func.vmap(f, dims)(*xs).sin().sum(), (0, 1, 2, 3)),
    ):
        assert_close(transform(fused)(*inputs), transform(attend)(*inputs))


def test_vmap_nests_and_takes_no_samples(fused):
    q, *rest = operands()
    many = torch.stack([q, 2 * q, 3 * q, 4 * q]).unflatten(0, (2, 2))
    assert_close(*(func.vmap(func.vmap(lambda x, f=f: f(x, *rest)))(many) for f in (fused, attend)))
    assert func.vmap(lambda x: fused(x, *rest))(many[0, :0]).shape == (0, 2, 4, 11, 3)


def test_appends_under_vmap(fused):
    q, k, v, table = operands(queries=1)

    def step(k_cache, v_cache, new_v):
        new = {"new_k": k[:, :, -1:], "new_v": new_v, "cache_lengths": torch.full((2,), 13)}
        return fused(q, k_cache, v_cache, table, **new)

    ks, vs = torch.stack([k, k]), torch.stack([v, 2 * v])
    caches = [x * (torch.arange(13) < 12)[:, None] for x in (ks, vs)]
    assert_close(func.vmap(step)(*caches, vs[..., -1:, :])[1], attend(q, k, 2 * v, table))
    assert_close(caches, [ks, vs])
    with pytest.raises(heed.Error, match="a cache for each"):
        func.vmap(step, (None, None, 0))(k, v, vs[..., -1:, :])


def penalty(f, x):
    x = x.clone().requires_grad_()
    (slope,) = torch.autograd.grad(f(x), x, create_graph=True)
    (slope.square().sum() + x.sum()).backward()


def dual(f, x):
    with forward_ad.dual_level(), torch.no_grad():
        f(forward_ad.make_dual(x, x))


@pytest.mark.parametrize("which", range(4))
@pytest.mark.parametrize(
    "derivative",
    [
        penalty,
        dual,
        lambda f, x: torch.autograd.functional.hvp(f, x, x),
        lambda f, x: torch.autograd.functional.jvp(f, x, x),
        lambda f, x: func.jvp(f, (x,), (x,)),
        lambda f, x: func.jvp(func.grad(f), (x,), (x,)),
        lambda f, x: func.grad(lambda y: func.grad(f)(y).sum())(x),
    ],
)
def test_raises_for_a_derivative_that_it_lacks(fused, derivative, which):
    inputs = operands()

    def f(x):
        return fused(*inputs[:which], x, *inputs[which + 1 :]).sum()

    with pytest.raises(heed.Error, match=r"no (second|forward-mode) derivative"):
        derivative(f, inputs[which])


def test_raises_for_a_tangent_of_the_gradient(fused):
    inputs = operands(grad=True)
    out = fused(*inputs)
    with forward_ad.dual_level(), pytest.raises(heed.Error, match="d_out has a tangent"):
        torch.autograd.grad(out, inputs, forward_ad.make_dual(out.detach(), out.detach()))


def test_drops_no_gradient(alibi, fused):
    x, slopes = torch.ones(1, 1, 2, 64), torch.nn.Parameter(torch.ones(1))
    learned = torch.ones((), requires_grad=True)
    inputs = operands(grad=True)
    new = {"new_k": inputs[1], "new_v": inputs[2], "cache_lengths": torch.full((2,), 13)}
    for call in (
        lambda: alibi(x, x, x, slopes=slopes),
        lambda: alibi(x.numpy(), x, x, slopes=slopes),
        lambda: alibi(x, x, x, slopes=slopes.detach(), scale=learned),
        lambda: fused(*inputs, scale=learned),
        lambda: fused(*inputs, out=np.empty((2, 4, 11, 3))),
        lambda: fused(*operands(), **new),
    ):
        with pytest.raises(heed.Error, match="requires a gradient"):
            call()
    with torch.no_grad():
        assert_close(alibi(x, x, x, slopes=slopes, scale=learned, window=torch.tensor(7)), x)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"lse": torch.empty(3, 2, 4, 11)}, r"lse has shape \(3, 2, 4, 11\)"),
        ({"lse": torch.empty(2, 4, 11, dtype=torch.int64)}, "lse has type torch.int64"),
        ({"out": torch.empty(2, 4, 11, 3)}, "out has type torch.float32"),
        ({"lse": np.broadcast_to(0.0, (2, 4, 11))}, "lse .* read-only"),
        ({"key_starts": np.arange(2)[::-1]}, "key_starts .* negative stride"),
        ({"key_starts": [0, 1]}, "key_starts has type list"),
        ({"key_starts": torch.zeros(2, dtype=torch.int64, device="meta")}, "key_starts is on meta"),
        ({"start": 1}, "start is not a parameter"),
        ({"stream": 8}, "expected no stream"),
    ],
)
def test_refuses_by_name_in_training(fused, changes, words):
    with pytest.raises(heed.Error, match=words):
        fused(*operands(grad=True), **changes)
