import subprocess
import sys

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only
from torch_definition import attend, attend_with_lse, gradients, operands

import heed


@pytest.fixture(autouse=True)
def forget_compiled_code():
    torch.compiler.reset()


class Layer(torch.nn.Module):
    def __init__(self, kernel):
        super().__init__()
        self.kernel = kernel
        self.table = torch.nn.Parameter(operands()[3])

    def forward(self, q, k, v):
        return self.kernel(q, k, v, table=self.table, scale=q.shape[3] ** -0.5, key_offset=3)


class Step(Layer):
    def forward(self, q, new_k, new_v, cache, lengths):
        k, v = cache[..., :5], cache[..., 5:]
        new = {"new_k": new_k, "new_v": new_v, "cache_lengths": lengths}
        return self.kernel(q, k, v, table=self.table, **new)


def check_generation(step):
    """A prompt and some steps, against one run on all the tokens."""
    (q, k, v, _), table = operands(queries=13), operands()[3]
    cache = torch.full((2, 2, 16, 8), torch.nan, dtype=torch.float64)
    expected = attend(q, k, v, table)
    for rows in (slice(0, 7), slice(7, 10), slice(10, 11), slice(11, 12), slice(12, 13)):
        new = (x[:, :, rows].contiguous() for x in (q, k, v))
        with torch.no_grad():
            assert_close(step(*new, cache, torch.full((2,), rows.stop)), expected[:, :, rows])
    assert_close(cache[:, :, :13], torch.cat([k, v], 3))


class Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "heed":
            self.seen.append((op, args))
        return op(*args, **(kwargs or {}))


def test_every_operator_passes_opcheck(relative, mixed):
    q, k, v, table = inputs = operands(grad=True)
    x, gains = torch.randn(1, 2, 3, 4), torch.randn(2, 3, requires_grad=True)
    with Calls() as calls:
        gradients(relative(q, k, v, table=table, key_starts=torch.arange(2).numpy()), inputs)
        mixed(x, x + 1, x + 2, gains=gains, kept=torch.arange(3) > 0, scale=0.5, **{"from": 1})
        new = {"new_k": k[:, :, :11] + 1, "new_v": v[:, :, :11] + 1}
        with torch.no_grad():
            lengths = torch.full((2,), 13)
            relative(q, k.clone(), v.clone(), table=table, **new, cache_lengths=lengths)
    names = [op.__name__.removesuffix(".default") for op, _ in calls.seen]
    assert names == ["snapshot", "attend", "attend_backward", "attend", "append_and_attend"]
    for name, (op, arguments) in zip(names, calls.seen, strict=True):
        if name != "attend":  # the others have no derivative
            arguments = tree_map_only(torch.Tensor, torch.Tensor.detach, arguments)
        assert set(torch.library.opcheck(op, arguments).values()) == {"SUCCESS"}


def test_compiles_once_for_every_shape(relative):
    layer, counter = Layer(relative), CompileCounterWithBackend("inductor")
    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend=counter)
    for queries, keys, batch in [(11, 13, 6), (7, 40, 3), (70, 70, 2)]:
        inputs = [*operands(queries, keys, batch, grad=True)[:3], layer.table]
        found, expected = compiled(*inputs[:3]), attend(*inputs)
        assert_close(found, expected)
        assert_close(gradients(found, inputs), gradients(expected, inputs))
    assert counter.frame_count == 1


@pytest.mark.parametrize("dynamic", [None, True])
def test_compiles_steps_that_append(relative, dynamic):
    check_generation(torch.compile(Step(relative), fullgraph=True, dynamic=dynamic))


def test_compiles_a_step_on_quantised_pages(alibi):
    q, k, v = torch.randn(3, 1, 2, 9, 64)

    def step(pools, scales):
        caches = {"k_scales": scales[0], "v_scales": scales[1], "new_k": k, "new_v": v}
        pages = {"page_table": torch.tensor([[2, 0, 1]]), "cache_lengths": torch.tensor([9])}
        return alibi(q, *pools, **caches, **pages, slopes=torch.ones(2)), pools, scales

    found, expected = (
        call(torch.zeros(2, 3, 2, 4, 64, dtype=torch.int8), torch.zeros(2, 3, 2, 4))
        for call in (torch.compile(step, fullgraph=True, backend="aot_eager"), step)
    )
    assert found[2][:, 2].all()
    assert_close(found, expected)


@pytest.mark.parametrize(
    "trace",
    [
        lambda f, *inputs: torch.compile(f, fullgraph=True, backend="aot_eager"),
        lambda f, *inputs: make_fx(f)(*inputs),
        lambda f, *inputs: make_fx(f, tracing_mode="symbolic")(*inputs),
        lambda f, *inputs: make_fx(f, pre_dispatch=True)(*inputs),
        lambda f, *inputs: torch.func.functionalize(f),
    ],
)
def test_a_trace_holds_the_call_and_its_writes(relative, trace):
    def both_passes(q, k, v, table):
        out, lse, d_q = q.new_empty(*q.shape[:3], 3), q.new_empty(q.shape[:3]), torch.empty_like(q)
        relative(q, k, v, table=table, out=out, lse=lse)
        relative.backward(q, k, v, table=table, out=out, lse=lse, d_out=out.cos(), d_q=d_q)
        return out, lse, d_q

    traced = trace(both_passes, *operands())
    inputs = operands(seed=1, grad=True)
    out, lse = attend_with_lse(*inputs)
    assert_close(traced(*operands(seed=1)), (out, lse, gradients(out, inputs)[0]))


@pytest.mark.parametrize("strict", [False, True])
def test_exports(relative, strict):
    layer, free = Layer(relative), {2: torch.export.Dim.DYNAMIC}
    example = tuple(operands()[:3])
    program = torch.export.export(layer, example, dynamic_shapes=[free] * 3, strict=strict)
    for module in (program.module(), program.run_decompositions().module()):
        inputs = [*operands(20, 30, seed=1, grad=True)[:3], module.table]
        found, expected = module(*inputs[:3]), attend(*inputs)
        assert_close(found, expected)
        assert_close(gradients(found, inputs), gradients(expected, inputs))


def test_exports_a_step(relative):
    cache = torch.zeros(2, 2, 16, 8, dtype=torch.float64)
    example = (*operands(7, 7)[:3], cache, torch.full((2,), 7))
    rows = {2: torch.export.Dim("rows", min=1, max=16)}
    program = torch.export.export(Step(relative), example, dynamic_shapes=[*[rows] * 3, {}, {}])
    check_generation(program.module())
    check_generation(program.run_decompositions().module())
    with pytest.raises(heed.Error, match="table requires a gradient"):
        program.module()(*example)


def test_a_saved_program_runs_in_another_process(relative, tmp_path):
    layer, inputs = Layer(relative), operands()
    torch.export.save(torch.export.export(layer, tuple(inputs[:3])), tmp_path / "layer.pt2")
    torch.save([inputs[:3], attend(*inputs)], tmp_path / "case.pt")
    code = """
import torch, heed
inputs, expected = torch.load("case.pt")
torch.testing.assert_close(torch.export.load("layer.pt2").module()(*inputs), expected)
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_takes_meta_tensors(relative):
    q, k, v, table = inputs = [x.to("meta").requires_grad_() for x in operands()]
    out = relative(q, k, v, table=table)
    assert (out.shape, out.dtype, out.device.type) == ((2, 4, 11, 3), torch.float64, "meta")
    assert [x.shape for x in gradients(out, inputs)] == [x.shape for x in inputs]


def test_sees_a_pending_negation(relative):
    q, k, v, table = operands()
    negated = torch.complex(v, v).conj().imag
    assert negated.is_neg()
    assert_close(relative(q, k, negated, table=table), attend(q, k, -v, table))


def test_shows_in_a_profile(relative):
    q, k, v, table = operands()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        relative(q, k, v, table=table)
    assert "heed::attend" in [event.key for event in profile.key_averages()]
