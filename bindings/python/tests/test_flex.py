"""FlexAttention programs as their users write them, against PyTorch's own eager FlexAttention."""

import math
import os

import numpy as np
import pytest
import torch
from torch.nn.attention import flex_attention as pytorch
from torch.testing import assert_close

import heed

pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called without", "ignore:return_lse")
B, H, QUERIES, KEYS = 2, 4, 150, 200


def operands(dtype=torch.float64, grad=False):
    torch.manual_seed(0)
    shapes = [(B, H, QUERIES, 8), (B, H // 2, KEYS, 8), (B, H // 2, KEYS, 16)]
    return [torch.randn(shape, dtype=dtype, requires_grad=grad) for shape in shapes]


def by_definition(q, k, v, score_mod, mask_mod):
    """The user's functions on whole tensors of indices. PyTorch's has no gradient on a CPU."""
    indices = torch.meshgrid(*map(torch.arange, (B, H, QUERIES, KEYS)), indexing="ij")
    k, v = (x.repeat_interleave(2, 1) for x in (k, v))
    scores = score_mod(q @ k.mT / math.sqrt(8), *indices)
    scores = scores.masked_fill(~mask_mod(*indices), -math.inf)
    return scores.softmax(-1) @ v, scores.logsumexp(-1)


def causal(b, h, q_idx, kv_idx):
    return q_idx >= kv_idx


def window(size):
    return lambda b, h, q_idx, kv_idx: (q_idx - kv_idx).abs() <= size


def documents(ids):
    def same_document(b, h, q_idx, kv_idx):
        return ids[b][q_idx] == ids[b, kv_idx]

    return same_document


def soft_alibi(cap):
    def score_mod(score, b, h, q_idx, kv_idx):
        slope = torch.exp2(-((h + 1) * 8.0 / H))
        return cap * torch.tanh(score / cap) + slope * (kv_idx - q_idx)

    return score_mod


@pytest.mark.parametrize("maker", [heed, pytorch])
def test_a_program_changes_only_its_import(maker, capfd):
    for step, (size, cap) in enumerate([(20, 30.0), (140, 2.5)]):
        ids = torch.randint(3, (B, KEYS)).sort().values
        mods = maker.and_masks(maker.or_masks(causal, window(size)), documents(ids))
        options = {"scale": 0.4, "enable_gqa": True, "return_lse": True}
        mask, theirs = (
            x.create_block_mask(mods, B, None, QUERIES, KEYS, "cpu", 32) for x in (maker, pytorch)
        )
        assert_close(
            heed.flex_attention(*operands(), soft_alibi(cap), mask, **options),
            pytorch.flex_attention(*operands(), soft_alibi(cap), theirs, **options),
        )
        assert mask.sparsity() == theirs.sparsity()
        assert "building" not in capfd.readouterr().err or step == 0


def test_takes_the_blocks_of_a_mask_that_was_made_from_them():
    counts = torch.tensor([[[2, 1, 0]]], dtype=torch.int32)
    blocks = torch.tensor([[[[3, 0, 1, 2], [1, 0, 2, 3], [2, 0, 1, 3]]]], dtype=torch.int32)
    mask = heed.BlockMask.from_kv_blocks(
        counts, blocks, BLOCK_SIZE=(64, 50), seq_lengths=(QUERIES, KEYS)
    )
    listed = torch.tensor([[1, 0, 0, 1], [0, 1, 0, 0], [0, 0, 0, 0]]).bool()
    expected, _ = by_definition(
        *operands(), lambda score, *_: score, lambda b, h, i, j: listed[i // 64, j // 50]
    )
    found = heed.flex_attention(*operands(), block_mask=mask, enable_gqa=True)
    assert_close(found, expected.nan_to_num())


class Layer(torch.nn.Module):
    """Its table is read by a distance, which may be negative."""

    def __init__(self):
        super().__init__()
        self.table = torch.nn.Parameter(torch.randn(H, KEYS))
        self.temperature = torch.nn.Parameter(torch.tensor(0.7))
        self.shift = 3

    def score_mod(self, score, b, h, q_idx, kv_idx):
        bias = torch.where(kv_idx > 0, self.table[h, kv_idx - q_idx], 0.5)
        return self.temperature * score + bias

    def mask_mod(self, b, h, q_idx, kv_idx):
        return kv_idx <= q_idx + self.shift

    def forward(self, q, k, v):
        mask = heed.create_block_mask(self.mask_mod, None, None, QUERIES, KEYS, device=q.device)
        out, aux = heed.flex_attention(
            q, k, v, self.score_mod, mask, enable_gqa=True, return_aux=heed.AuxRequest(lse=True)
        )
        return out, aux.lse


def with_gradients(results, inputs):
    loss = sum(x.float().sin().sum() for x in results)
    return [x.float() for x in (*results, *torch.autograd.grad(loss, inputs))]


@pytest.mark.parametrize("compiled", [False, True])
def test_captured_tensors_get_gradients(compiled):
    layer, inputs = Layer(), operands(torch.float32, grad=True)
    learned = [*inputs, *layer.parameters()]
    attend = torch.compile(layer, fullgraph=True, backend="aot_eager") if compiled else layer
    for layer.shift in (3, 9):
        expected = by_definition(*inputs, layer.score_mod, layer.mask_mod)
        found = with_gradients(attend(*inputs), learned)
        assert_close(found, with_gradients(expected, learned), atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("compiled", [False, True])
def test_gives_the_greatest_scores_while_training(compiled):
    layer, (q, k, v) = Layer(), operands(torch.float32, grad=True)

    def attend(q, k, v):
        mask = heed.create_block_mask(layer.mask_mod, None, None, QUERIES, KEYS, device=q.device)
        wanted = heed.AuxRequest(max_scores=True)
        return heed.flex_attention(
            q, k, v, layer.score_mod, mask, enable_gqa=True, return_aux=wanted
        )

    call = torch.compile(attend, fullgraph=True, backend="aot_eager") if compiled else attend
    out, aux = call(q, k, v)
    indices = torch.meshgrid(*map(torch.arange, (B, H, QUERIES, KEYS)), indexing="ij")
    scores = layer.score_mod(q @ k.repeat_interleave(2, 1).mT / math.sqrt(8), *indices)
    assert aux.lse is None
    assert_close(aux.max_scores, scores.masked_fill(~layer.mask_mod(*indices), -math.inf).amax(-1))
    expected, _ = by_definition(q, k, v, layer.score_mod, layer.mask_mod)
    assert_close(*(with_gradients([x], [q]) for x in (out, expected)), atol=2e-4, rtol=1e-4)


def test_compiles_two_variants_in_one_graph():
    def twice(attend, q, k, v, layer):
        first = attend(q, k, v, mask_mod=causal, enable_gqa=True)
        return first + layer(q, k, v)[0]

    call = (heed.flex_attention, *operands(torch.float32, grad=True), Layer())
    assert_close(torch.compile(twice, fullgraph=True, backend="eager")(*call), twice(*call))


@pytest.mark.parametrize("dynamic", [None, True])
def test_compares_with_a_number_that_changes_under_compile(dynamic):
    def attend(q, k, v, w):
        def mask_mod(b, h, i, j):
            return (j != w) & ((i - j < w) | (w == i)) & (w >= j - i) & (j <= k.shape[2] - w)

        return heed.flex_attention(q, k, v, mask_mod=mask_mod, enable_gqa=True), mask_mod

    torch.compiler.reset()
    compiled = torch.compile(
        lambda *call: attend(*call)[0], fullgraph=True, backend="eager", dynamic=dynamic
    )
    for w in (5, 6, 7):
        expected, _ = by_definition(*operands(), lambda score, *_: score, attend(*operands(), w)[1])
        assert_close(compiled(*operands(), w), expected)


def test_a_table_of_doubles_keeps_its_precision_in_a_float_kernel():
    times = 1.7e9 + 10 * torch.arange(KEYS, dtype=torch.float64)
    rates = torch.linspace(0.01, 0.04, H, dtype=torch.float64, requires_grad=True)

    def decay(score, b, h, i, j):
        return (score - rates[h] * (times[i] - times[j])).float()

    def recent(b, h, i, j):
        return (times[j] <= times[i]) & (times[i] - times[j] < 60) & (times[j] != 1.7e9 + 30)

    q, k, v = operands(torch.float32)
    found = heed.flex_attention(q, k, v, decay, mask_mod=recent, enable_gqa=True)
    expected, _ = by_definition(q, k, v, decay, recent)
    assert_close(*(with_gradients([x], rates) for x in (found, expected)), atol=2e-4, rtol=1e-4)


def test_follows_autocast():
    q, k, v = operands(torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        found = heed.flex_attention(q, k, v, mask_mod=causal, enable_gqa=True)
    assert found.dtype == torch.bfloat16
    expected, naive = (
        by_definition(*(x.bfloat16().to(dtype) for x in (q, k, v)), lambda s, *_: s, causal)[0]
        for dtype in (torch.float64, torch.bfloat16)
    )
    # Some processors round the weights, so this is the library's promise, with no margin.
    assert (found - expected).abs().max() <= (naive - expected).abs().max()


def test_trains_under_ddp(tmp_path):
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    store = torch.distributed.FileStore(str(tmp_path / "store"), 1)
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    try:
        layer, inputs = Layer(), operands(torch.float32, grad=True)
        (expected,) = torch.autograd.grad(layer(*inputs)[0].sum(), layer.table)
        parallel = torch.nn.parallel.DistributedDataParallel(layer)
        for _ in range(2):
            parallel(*inputs)[0].sum().backward()
        assert_close(layer.table.grad, 2 * expected)
    finally:
        torch.distributed.destroy_process_group()


def test_takes_numpy():
    slopes = np.float32([1, 0.5, 0.25, 0.125])

    def score_mod(score, b, h, q_idx, kv_idx):
        return np.where(q_idx >= kv_idx, np.tanh(score) * heed.lookup(slopes, h), -np.inf)

    def with_pytorch(score, b, h, q_idx, kv_idx):
        return score.tanh() * torch.tensor(slopes)[h]

    found = heed.flex_attention(*[x.numpy() for x in operands()], score_mod, enable_gqa=True)
    np.testing.assert_allclose(found, by_definition(*operands(), with_pytorch, causal)[0])
