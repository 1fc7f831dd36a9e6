"""A workload's tensors, and the form in which a library offers to solve it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Any, Self

import torch
from torch import Tensor

from .workloads import Workload

PAGE_SIZE = 16


@dataclass(frozen=True)
class Call:
    """One way for a library to solve a problem, with everything it needs prepared."""

    run: Callable[[], Any]
    """What is timed."""
    output: Callable[[Any], Tensor] = lambda result: result
    """Takes what `run` returned, and gives the result indexed (batch, head, position, feature)."""


Ways = dict[str, Callable[[], Call]]
"""A library's ways to solve one problem, by description. Each is prepared only when asked for."""


@dataclass(frozen=True)
class Problem:
    """A workload with its operands, which are indexed (batch, head, position, feature)."""

    workload: Workload
    q: Tensor
    k: Tensor
    v: Tensor
    slopes: Tensor
    table: Tensor
    """The bias by head and clipped distance, or by head, query and key."""
    d_out: Tensor | None
    cache: dict[str, Tensor] = field(default_factory=dict)
    """K and V in pages or quantised, as the arguments of a generated kernel."""
    indices: Tensor | None = None
    """The blocks of keys that each query names, (queries, count). All heads share them."""

    @classmethod
    def random(cls, workload: Workload, device: str) -> Self:
        """Draw normal operands, the same ones on every call."""
        generator = torch.Generator(device).manual_seed(0)
        dtype = getattr(torch, workload.dtype)

        def normal(*shape: int, dtype: torch.dtype = dtype) -> Tensor:
            return torch.randn(shape, generator=generator, device=device, dtype=dtype)

        rows = (workload.batch, workload.heads, workload.queries)
        q = normal(*rows, workload.head_dim)
        k = normal(workload.batch, workload.kv_heads, workload.keys, workload.head_dim)
        v = k[..., : workload.latent_dim] if workload.latent_dim else normal(*k.shape)
        if workload.dense_bias:
            table = normal(workload.heads, workload.queries, workload.keys)
        else:
            table = normal(workload.heads, 2 * (workload.max_dist or 0) + 1, dtype=torch.float32)
        heads = torch.arange(1, workload.heads + 1, device=device)
        slopes = torch.exp2(-8 * heads / workload.heads)
        d_out = normal(*rows, workload.value_dim) if workload.trains else None

        cache: dict[str, Tensor] = {}
        if workload.cache == "paged":
            cache = _in_shuffled_pages(k, v, generator)
        elif workload.cache != "plain":
            entry = torch.int8 if workload.cache == "int8" else torch.float8_e4m3fn
            cache["k"], cache["k_scales"] = _quantize_in_place(k, entry)
            cache["v"], cache["v_scales"] = _quantize_in_place(v, entry)

        indices = workload.selected and _random_blocks(workload, *workload.selected, generator)
        problem = cls(workload, q, k, v, slopes, table, d_out, cache, indices)
        for tensor in problem.learned().values():
            tensor.requires_grad_()
        return problem

    def learned(self) -> dict[str, Tensor]:
        """Return the tensors that get a gradient, by the name of that."""
        if not self.workload.trains:
            return {}
        operands = {"d_q": self.q, "d_k": self.k, "d_v": self.v}
        return operands | ({"d_table": self.table} if self.workload.has_table else {})

    def document_ids(self) -> Tensor:
        """Return the document that each token belongs to."""
        lengths = torch.tensor(self.workload.documents, dtype=torch.int64)
        return torch.repeat_interleave(lengths).to(self.q.device, torch.int32)

    def additive_mask(self, rows: Tensor | None = None, heads: slice = slice(None)) -> Tensor:
        """Return bias and mask as one tensor (1, heads or 1, rows, keys), -inf where masked."""
        workload, device = self.workload, self.q.device
        if rows is None:
            rows = torch.arange(workload.queries, device=device)
        q_pos = rows[:, None] + workload.keys - workload.queries
        k_pos = torch.arange(workload.keys, device=device)

        bias = self.slopes.new_zeros(1, 1, len(rows), workload.keys)
        if workload.alibi:
            bias = bias - self.slopes[heads, None, None] * (k_pos - q_pos).abs()
        if workload.max_dist is not None:
            bias = bias + self.diagonals(heads).index_select(1, workload.queries - 1 - rows)
        if workload.dense_bias:
            bias = bias + self.table[heads].index_select(1, rows)
        if workload.causal:
            bias = bias.masked_fill(k_pos > q_pos, -torch.inf)
        if workload.window is not None:
            bias = bias.masked_fill((k_pos - q_pos).abs() >= workload.window, -torch.inf)
        if workload.documents:
            ids = self.document_ids()
            bias = bias.masked_fill(ids[q_pos] != ids[k_pos], -torch.inf)
        if workload.selected and self.indices is not None:
            named = self.indices[rows, :, None] == k_pos // workload.selected[1]
            bias = bias.masked_fill(~named.any(dim=1), -torch.inf)
        return bias

    def diagonals(self, heads: slice = slice(None)) -> Tensor:
        """Return the relative bias as a view (heads, queries, keys), the last query first.

        Its gradient is sums along diagonals. That of a look-up for each pair would be millions of
        atomic additions to the table's two ends.
        """
        workload, limit = self.workload, self.table.shape[1] // 2
        distances = torch.arange(1 - workload.keys, workload.queries, device=self.q.device)
        entries = distances.clamp(-limit, limit) + limit
        return self.table[heads].index_select(1, entries).unfold(1, workload.keys, 1)

    def key_bias(self) -> Tensor:
        """Return causal ALiBi as `slope * k_pos`, (1, heads, 1, keys): the softmax is the same."""
        centred = torch.arange(self.workload.keys, device=self.q.device) - self.workload.keys // 2
        return self.slopes[None, :, None, None] * centred

    def with_groups_as_rows(self) -> Self:
        """Restate a plain problem so that the query heads sharing a K and V are one head's rows."""
        workload = self.workload
        q = self.q.reshape(workload.batch, workload.kv_heads, -1, workload.head_dim)
        return replace(self, workload=replace(workload, heads=q.shape[1], queries=q.shape[2]), q=q)

    def by_document(self) -> list[Self]:
        """Restate packed documents as one problem each."""
        return [
            replace(
                self,
                workload=replace(
                    self.workload, queries=end - start, keys=end - start, documents=()
                ),
                q=self.q[:, :, start:end].contiguous(),
                k=self.k[:, :, start:end].contiguous(),
                v=self.v[:, :, start:end].contiguous(),
            )
            for start, end in pairwise(accumulate(self.workload.documents, initial=0))
        ]


def _random_blocks(workload: Workload, count: int, block: int, source: torch.Generator) -> Tensor:
    """Return each query's own block and then earlier ones, or -1 where there are too few."""
    positions = torch.arange(workload.keys, device=source.device)
    ahead = positions[::block] // block - positions[-workload.queries :, None] // block
    ranks = torch.rand(ahead.shape, generator=source, device=source.device)
    best, indices = ranks.masked_fill_(ahead == 0, 2).masked_fill_(ahead > 0, -1).topk(count)
    return indices.masked_fill_(best < 0, -1).int()


def _in_shuffled_pages(k: Tensor, v: Tensor, generator: torch.Generator) -> dict[str, Tensor]:
    batch, _, keys, _ = k.shape
    order = torch.randperm(batch * keys // PAGE_SIZE, generator=generator, device=k.device)

    def pool(operand: Tensor) -> Tensor:
        pages = operand.unflatten(2, (-1, PAGE_SIZE)).transpose(1, 2).flatten(0, 1)
        return pages[order].contiguous()

    return {"k": pool(k), "v": pool(v), "page_table": order.argsort().int().view(batch, -1)}


def _quantize_in_place(operand: Tensor, entry: torch.dtype) -> tuple[Tensor, Tensor]:
    """Return entries and a scale for each row, and leave in `operand` what they stand for."""
    largest = (torch.finfo(entry) if entry.is_floating_point else torch.iinfo(entry)).max
    scales = operand.abs().amax(dim=-1, keepdim=True).float() / largest
    levels = operand / scales
    entries = (levels if entry.is_floating_point else levels.round_()).to(entry)
    operand.copy_(levels.copy_(entries).mul_(scales))
    return entries, scales.squeeze(-1)
