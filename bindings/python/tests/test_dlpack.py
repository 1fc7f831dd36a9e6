"""Arrays of other libraries, and a GPU's streams. Mocks stand in for both."""

import ctypes
import types

import numpy as np
import pytest
import torch
from definition import SLOPES, alibi_bias, assert_close, attend, operands

import heed
from heed import _interface as c
from heed._library import Library
from heed._tensors import Torch

CUDA, ROCM = 2, 10


class Immutable:
    """As JAX's: its capsule has no flags, and it tells of no stream."""

    dtype = device = None

    def __init__(self, array, log=None):
        self.array, self.log = array, [] if log is None else log

    def __dlpack__(self, stream=None, max_version=None, copy=None):
        self.log.append(("exported for", stream))
        return self.array.__dlpack__()

    def __array_namespace__(self):
        def empty(shape, **_):
            return type(self)(np.empty(shape, np.float32), self.log)

        return types.SimpleNamespace(empty=empty)


def on_stream(stream):
    """As CuPy's."""

    class Mutable(Immutable):
        @property
        def __cuda_array_interface__(self):
            return {"data": (self.array.ctypes.data, False), "stream": stream}

    return Mutable


class Tampered(Immutable):
    def __init__(self, array, **header):
        self.array, self.header = array, header

    def __dlpack__(self, **options):
        capsule = self.array.__dlpack__(**options)
        header = c.Versioned.from_address(c.capsule_pointer(capsule, b"dltensor_versioned"))
        for name, value in self.header.items():
            setattr(header, name, value)
        return capsule


@pytest.mark.parametrize("name", ["out", "lse", "k", "v"])
def test_writes_no_immutable_array(alibi, name):
    q, k, v = operands()
    given = {"k": k, "v": v, "out": np.zeros((2, 4, 19, 128), np.float32), "lse": q[..., 0] * 0}
    before = {key: x.copy() for key, x in given.items()}
    new = {"new_k": k[:, :, :1] + 1, "new_v": v[:, :, :1] + 1, "cache_lengths": np.full(2, 70)}
    with pytest.raises(heed.Error, match=f"{name} .* read-only"):
        alibi(q, **given | {name: Immutable(given[name])}, **new, slopes=SLOPES)
    np.testing.assert_equal(given, before)


def test_writes_no_immutable_array_under_torch_compile(alibi):
    q, k, v = map(torch.from_numpy, operands())
    lse = np.zeros(q.shape[:3], np.float32)
    step = torch.compile(lambda x: alibi(q, k, v, slopes=SLOPES, lse=x), backend="aot_eager")
    with pytest.raises(heed.Error, match=r"lse .* read-only"):
        step(Immutable(lse))
    assert not lse.any()


def test_reads_immutable_arrays_and_makes_one(alibi, mixed):
    q, k, v = operands()
    out = alibi(*map(Immutable, (q, k, v)), slopes=SLOPES)
    assert_close(out.array, attend(q, k, v, alibi_bias())[0])

    own = {"gains": np.zeros((4, 70), np.float32), "kept": np.ones(70, bool)}
    d_v = np.full_like(v, np.nan)
    mixed.backward(q, k, v, out=out, d_out=out, d_v=d_v, **own)
    assert np.isfinite(d_v).all()
    with pytest.raises(heed.Error, match=r"d_v .* read-only"):
        mixed.backward(q, k, v, out=out, d_out=out, d_v=Immutable(d_v), **own)


def test_reads_the_header_of_a_capsule(alibi):
    q, k, v = operands()
    with pytest.raises(heed.Error, match=r"k .* major version 2"):
        alibi(q, Tampered(k, major=2), v, slopes=SLOPES)
    with pytest.raises(heed.Error, match=r"lse .* gave a copy"):
        alibi(q, k, v, lse=Tampered(q[..., 0] * 0, flags=2), slopes=SLOPES)
    assert_close(alibi(q, Tampered(k, minor=99), v, slopes=SLOPES), alibi(q, k, v, slopes=SLOPES))


class MockGpu:
    """A kernel whose entry points only write down what they are asked."""

    def __init__(self, real, device_type=CUDA, minor_version=1):
        self.log, self.fault = [], b""
        entry = ctypes.CFUNCTYPE(ctypes.POINTER(c.Description))
        found = entry((c.ENTRY, ctypes.CDLL(real.path)))().contents
        self.description = description = c.Description()
        ctypes.memmove(ctypes.byref(description), ctypes.byref(found), c.Description.run.offset)
        description.device_type, description.minor_version = device_type, minor_version
        description.run = c.Entry(self.run)
        if minor_version >= 1:
            description.run_with = c.EntryWithAllocator(self.run_with)
            writes_message = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 3)
            self.callback = writes_message(self.check)
            description.check = ctypes.cast(self.callback, c.Check)
        self.kernel = heed.load(real.path)
        self.kernel._library = Library(str(real.path), description)

    def run(self, arguments, count, stream, message, size):
        self.log.append(("run on", stream or 0))
        return c.OK

    def run_with(self, arguments, count, stream, allocator, message, size):
        self.log.append(("run on", stream or 0))
        allocator = allocator.contents
        self.blocks = [allocator.allocate(allocator.context, size) for size in self.sizes]
        return c.OK if all(self.blocks) else 2

    sizes = (64, 4096)

    def check(self, stream, message, size):
        self.log.append(("waited for", stream or 0))
        ctypes.memmove(message, self.fault, len(self.fault))
        return c.REFUSED if self.fault else c.OK


@pytest.mark.parametrize(
    ("kind", "device_type", "given", "exported", "ran", "waits"),
    [
        (Immutable, CUDA, None, 1, 0, True),
        (Immutable, ROCM, None, 0, 0, True),
        (Immutable, CUDA, 800, 800, 800, True),
        (on_stream(1), CUDA, None, 1, 0, False),
        (on_stream(400), CUDA, None, 400, 400, False),
        (on_stream(400), CUDA, 400, 400, 400, False),
        (on_stream(400), CUDA, 0, 1, 0, True),
    ],
)
def test_orders_a_call_with_its_arrays(alibi, kind, device_type, given, exported, ran, waits):
    gpu = MockGpu(alibi, device_type)
    q, k, v, slopes = (kind(x, gpu.log) for x in (*operands(), SLOPES))
    gpu.kernel(q, k, v, slopes=slopes, stream=given)
    waited = [("waited for", ran)] if waits else []
    assert gpu.log == [*[("exported for", exported)] * 5, ("run on", ran), *waited]


@pytest.fixture
def gpu(alibi, monkeypatch):
    """PyTorch's tensors pass for a GPU's, and its current stream is 400."""
    gpu = MockGpu(alibi)

    class Stream:
        def __init__(self, handle, device=None):
            self.cuda_stream = handle

        def wait_stream(self, other):
            gpu.log.append((self.cuda_stream, "follows", other.cuda_stream))

    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device=None: Stream(400))
    monkeypatch.setattr(torch.cuda, "default_stream", lambda device: Stream(0))
    monkeypatch.setattr(torch.cuda, "ExternalStream", Stream)
    return gpu


def call_with_pytorch(kernel, **more):
    q, k, v, slopes = map(torch.from_numpy, (*operands(), SLOPES))
    return kernel(q, k, v, slopes=slopes, **more)


@pytest.mark.parametrize("stream", [0, 800])
def test_orders_another_stream_with_pytorchs(gpu, stream):
    call_with_pytorch(gpu.kernel)
    call_with_pytorch(gpu.kernel, stream=stream)
    in_order = [(stream, "follows", 400), ("run on", stream), (400, "follows", stream)]
    assert gpu.log == [("run on", 400), *in_order]


def test_takes_the_workspace_from_pytorch(gpu):
    activities = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=activities, profile_memory=True) as profile:
        call_with_pytorch(gpu.kernel, stream=400)
    changes = [event.self_cpu_memory_usage for event in profile.events()]
    assert {64, 4096, -64, -4096} <= set(changes)
    assert abs(gpu.blocks[0] - gpu.blocks[1]) >= 64

    gpu.sizes = (2**62,)
    with pytest.raises(RuntimeError, match="allocate"):
        call_with_pytorch(gpu.kernel)


def test_a_real_kernel_works_in_a_lent_workspace(alibi, monkeypatch):
    """The CPU's kernel takes an allocator too, and splitting a long cache needs a workspace."""
    sizes, allocate = [], Torch.allocate
    monkeypatch.setattr(alibi._library, "on_gpu", True)
    monkeypatch.setattr(Torch, "allocate", lambda *call: sizes.append(call[2]) or allocate(*call))
    q, k, v = operands(queries=1, keys=3000)
    out = alibi(*map(torch.from_numpy, (q, k, v)), slopes=torch.from_numpy(SLOPES))
    assert sizes
    assert_close(out, attend(q, k, v, alibi_bias(queries=1, keys=3000))[0])


def test_checks_for_faults(gpu, alibi):
    gpu.kernel.check()
    gpu.fault = b"heed: a page is out of range"
    with pytest.raises(heed.Error, match="a page is out of range"):
        gpu.kernel.check(800)
    assert gpu.log == [("waited for", 400), ("waited for", 800)]
    assert alibi.check() is None


def test_calls_a_library_of_minor_version_0(gpu, alibi):
    old = MockGpu(alibi, minor_version=0)
    call_with_pytorch(old.kernel)
    old.kernel.check()
    assert old.log == [("run on", 400)]
