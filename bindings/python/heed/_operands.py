"""Stages on Q, K and V, and the forms of a cache."""

import enum
from typing import Any, Self

from heed._arguments import call, integer, real, table
from heed._library import Error
from heed._source import FIXED, Code, joined


class Operand:
    """Q, K or V with its stages, and what a cache needs beside its entries."""

    def __init__(self, array: Any, stages: tuple[Code, ...] = (), **parts: Any) -> None:
        self.array, self.stages, self.parts = array, stages, parts


def operand_of(x: Any) -> Operand:
    return x if isinstance(x, Operand) else Operand(x)


class OperandStages(Code):
    """What is piped onto Q, K or V, as in `q | rope`."""

    __array_ufunc__ = None  # so that an array leaves `|` to this class

    def __or__(self, other: Any) -> "OperandStages":
        if not isinstance(other, OperandStages):
            return NotImplemented
        return OperandStages(*joined("", " | ", (self, other), ""))

    def __ror__(self, x: Any) -> Operand:
        if isinstance(x, Code):
            raise Error("heed: Rope and AddPositions are piped onto q, k or v, as in q | rope")
        operand = operand_of(x)
        return Operand(operand.array, (*operand.stages, self), **operand.parts)


class Pairs(enum.Enum):
    """Which features Rope turns together."""

    adjacent = "Pairs::adjacent"
    halves = "Pairs::halves"


class RopeStage(OperandStages):
    def _set(self, setter: str, *arguments: Code) -> Self:
        return type(self)(*joined("", ".", (self, Code(*call(setter, *arguments))), ""))

    def width(self, features: int) -> Self:
        return self._set("width", integer("width", features))

    def theta(self, base: float) -> Self:
        return self._set("theta", real("theta", base))

    def frequencies(self, frequencies: Any) -> Self:
        return self._set("frequencies", table("frequencies", frequencies, FIXED))

    def tables(self, cos: Any, sin: Any) -> Self:
        return self._set("tables", table("cosines", cos, FIXED), table("sines", sin, FIXED))

    def positions(self, positions: Any) -> Self:
        return self._set("positions", table("positions", positions, FIXED))


def Rope(pairs: Pairs) -> RopeStage:
    if not isinstance(pairs, Pairs):
        raise Error("heed: Rope takes heed.Pairs.adjacent or heed.Pairs.halves")
    return RopeStage(f"Rope({pairs.value})")


def AddPositions(positions: Any) -> OperandStages:
    return OperandStages(*call("AddPositions", table("table", positions)))


def RmsNorm(weight: Any, eps: float) -> OperandStages:
    return OperandStages(*call("RmsNorm", table("weight", weight), real("eps", eps)))


def Quantized(entries: Any, scales: Any) -> Operand:
    return Operand(entries, scales=scales)


def Paged(pool: Any, page_table: Any) -> Operand:
    inner = operand_of(pool)
    return Operand(inner.array, inner.stages, **inner.parts, page_table=page_table)
