"""The stages between Scores and Values. Each writes a call of its C++ namesake."""

import enum
from typing import Any, Self

from heed._arguments import call, integer, real, table
from heed._expression import CONDITION, expression, is_array
from heed._library import Error
from heed._pipeline import Stages
from heed._source import VECTORS, Code, joined


def _stage(name: str, *arguments: Code) -> Stages:
    return Stages(*call(name, *arguments))


def _of_formula(name: str, formula: Any) -> Stages:
    made = expression(formula)
    return Stages(f"{name}({made._text})", made._numbers, made._tables)


def Modify(formula: Any) -> Stages:
    """The score becomes the formula."""
    return _of_formula("Modify", formula)


def Bias(formula: Any) -> Stages:
    """The score gains the formula."""
    return _of_formula("Bias", formula)


def SoftCap(cap: float) -> Stages:
    """The score becomes cap * tanh(score / cap)."""
    return _stage("SoftCap", real("cap", cap))


def AlibiBias(slopes: Any) -> Stages:
    """The score gains -slopes[head] * abs(q_pos - k_pos)."""
    return _stage("AlibiBias", table("slopes", slopes))


def RelativeBias(biases: Any, max_dist: int) -> Stages:
    """The score gains a bias for each distance from -max_dist to max_dist, key minus query."""
    return _stage("RelativeBias", table("biases", biases), integer("max_dist", max_dist))


def RelativeKeys(vectors: Any, max_dist: int) -> Stages:
    """Each key gains a vector for its distance, as in Shaw et al."""
    return _stage("RelativeKeys", table("vectors", vectors, VECTORS), integer("max_dist", max_dist))


class Buckets(enum.Enum):
    """Which keys have buckets of their own: all, or those that do not come after the query."""

    two_way = "Buckets::two_way"
    one_way = "Buckets::one_way"


def BucketedBias(biases: Any, direction: Buckets = Buckets.two_way, max_dist: int = 128) -> Stages:
    """T5's bias, from a table (buckets, heads)."""
    if not isinstance(direction, Buckets):
        raise Error("heed: direction is heed.Buckets.two_way or heed.Buckets.one_way")
    arguments = (table("biases", biases), Code(direction.value), integer("max_dist", max_dist))
    return _stage("BucketedBias", *arguments)


def DenseBias(bias: Any) -> Stages:
    """The score gains its entry of a tensor that broadcasts to (batch, head, query, key)."""
    return _stage("DenseBias", table("bias", bias))


def Mask(condition: Any) -> Stages:
    """Keeps the pairs for which the condition is true."""
    if (formula := expression(condition))._kind != CONDITION:
        raise Error("heed: Mask takes a condition, such as k_pos <= q_pos or table[k_pos] != 0")
    return _of_formula("Mask", formula)


def CausalMask() -> Stages:
    """Keeps k_pos <= q_pos."""
    return _stage("CausalMask")


def SlidingWindow(size: int) -> Stages:
    """Keeps abs(q_pos - k_pos) < size."""
    return _stage("SlidingWindow", integer("size", size))


def DilatedWindow(size: int, dilation: int) -> Stages:
    """Keeps the distances below `size` that are multiples of `dilation`."""
    return _stage("DilatedWindow", integer("size", size), integer("dilation", dilation))


def PrefixMask(length: Any) -> Stages:
    """Keeps k_pos < length, for a number or a tensor with one for each batch item."""
    each = isinstance(length, (list, tuple)) or (is_array(length) and length.ndim > 0)
    return _stage("PrefixMask", table("length", length) if each else integer("length", length))


def ChunkMask(size: int) -> Stages:
    """Keeps the pairs within one chunk of `size` positions."""
    return _stage("ChunkMask", integer("size", size))


def DocumentMask(ids: Any, k_ids: Any = None) -> Stages:
    """Keeps the pairs with one id: by position, or with `k_ids` by the rows of Q and of K."""
    if k_ids is None:
        return _stage("DocumentMask", table("ids", ids))
    return _stage("DocumentMask", table("q_ids", ids), table("k_ids", k_ids))


def NeighborhoodMask(height: int, width: int, kernel: int) -> Stages:
    """Keeps a square of side `kernel` round the query, on a row-major grid."""
    sizes = (integer("height", height), integer("width", width), integer("side", kernel))
    return _stage("NeighborhoodMask", *sizes)


def BlockMask(blocks: Any, size: int) -> Stages:
    """Keeps the square blocks of `size` positions whose entry is true or not 0."""
    return _stage("BlockMask", table("blocks", blocks), integer("size", size))


def SelectedKeys(indices: Any, block: int = 1) -> Stages:
    """Keeps the blocks of keys that each query lists, (batch, head or KV head or 1, query, n)."""
    return _stage("SelectedKeys", table("indices", indices), integer("block", block))


def DenseMask(kept: Any) -> Stages:
    """Keeps the pairs whose entry is true or not 0, indexed as for DenseBias."""
    return _stage("DenseMask", table("kept", kept))


class SoftmaxStage(Stages):
    def lse(self, tensor: Any) -> Self:
        """Also writes each row's log-sum-exp, (batch, head, query)."""
        return self._with(lse=tensor)

    def row_max(self, tensor: Any) -> Self:
        """Also writes each row's greatest score, (batch, head, query). It has no gradient."""
        return self._with(row_max=tensor)

    def sinks(self, logits: Any) -> Self:
        """Adds a logit for each head to the denominator."""
        setter = Code(*call("sinks", table("sinks", logits)))
        return type(self)(*joined("", ".", (self, setter), ""), self._given)


def Softmax() -> SoftmaxStage:
    return SoftmaxStage("Softmax()")


def Activation(formula: Any) -> Stages:
    """Each weight is the formula of its own score. Rows are not normalised."""
    return _of_formula("Activation", formula)


def Sigmoid(bias: Any = 0.0) -> Stages:
    """Each weight is sigmoid(score + bias)."""
    return _of_formula("Sigmoid", bias)


def Relu() -> Stages:
    """Each weight is max(score, 0)."""
    return _stage("Relu")


def Reweight(factor: Any) -> Stages:
    """Multiplies each weight that is not 0."""
    return _of_formula("Reweight", factor)


def Dropout(rate: float, seed: int) -> Stages:
    """Drops weights, by a hash of the seed and the pair. Give each step of training a new seed."""
    return _stage("Dropout", real("rate", rate), integer("seed", seed))


def RelativeValues(vectors: Any, max_dist: int) -> Stages:
    """Each value gains a vector for its distance. It is the last stage before Values."""
    arguments = (table("vectors", vectors, VECTORS), integer("max_dist", max_dist))
    return _stage("RelativeValues", *arguments)
