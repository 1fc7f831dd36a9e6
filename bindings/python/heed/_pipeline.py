"""Runs of stages, and calling them."""

from typing import Any, NoReturn, Self

from heed._arguments import call, table
from heed._expression import Symbol
from heed._kernel import call_library
from heed._library import Arguments, Error
from heed._operands import Operand, OperandStages, operand_of
from heed._source import SCALAR, Code, Source, joined, readable, write_source
from heed._tensors import new_like
from heed._variants import bind

_PIPE = " |\n"


def _expect_stages(x: Any) -> None:
    if isinstance(x, Symbol):
        raise Error("heed: an expression is not a stage; wrap it in Mask, Bias or Modify")
    if isinstance(x, OperandStages):
        raise Error("heed: Rope and AddPositions are piped onto q, k or v, as in q | rope")
    if not isinstance(x, Stages):
        hint = "; call it, as in Softmax()" if callable(x) else ""
        raise Error(f"heed: | joins stages, not a {type(x).__name__}{hint}")


class Stages(Code):
    """One stage, or several that `|` has joined.

    `given` has what Scores, Values and their setters took, as the keywords of a call.
    """

    def __init__(self, text: str, numbers: Any = (), tables: Any = (), given: Any = None) -> None:
        self._text = text
        self._numbers = numbers
        self._tables = tables
        self._given: Arguments = given or {}

    def __repr__(self) -> str:
        return f"<heed.Stages {readable(self._text)}>"

    def __or__(self, other: "Stages") -> "Stages":
        if not isinstance(other, Stages):
            _expect_stages(other)
        if "v" in self._given:
            raise Error("heed: Values ends a pipeline; move the stage that follows in front of it")
        if "q" in other._given:
            raise Error("heed: Scores starts a pipeline; write it once, before all other stages")
        return Stages(
            f"{self._text}{_PIPE if self._text and other._text else ''}{other._text}",
            self._numbers + other._numbers,
            self._tables + other._tables,
            {**self._given, **other._given},
        )

    def __ror__(self, other: Any) -> None:
        _expect_stages(other)

    def __and__(self, other: "Stages") -> "Stages":
        return combine_masks("(", " && ", (self, other))

    def __invert__(self) -> "Stages":
        return combine_masks("!(", "", (self,))

    def __bool__(self) -> NoReturn:
        raise Error("heed: masks combine with &, ~ and heed.any_of, not with and, not and or")

    def __call__(
        self, q: Any, k: Any, v: Any, *, stream: int | None = None, **keywords: Any
    ) -> Any:
        """Attends, as `Scores(q, k) | self | Values(v)`. The keywords are those of a Kernel."""
        code, arguments = self._complete({"q": q, "k": k, "v": v, "out": None, **keywords})
        return call_library(bind(code, arguments), arguments, stream)

    def weights(self, q: Any, k: Any, *, stream: int | None = None, **keywords: Any) -> Any:
        """What `Scores(q, k) | self` stops at, (batch, head, query, key): the weights, or with no
        normaliser the scores."""
        code, arguments = self._complete({"q": q, "k": k, "v": None, "out": None, **keywords})
        return call_library(bind(code, arguments), arguments, stream)

    def source(self) -> str:
        """A C++ file for heed_add_kernel, whose kernel takes `arguments()`. A table that requires
        a gradient is Learned."""
        return self._source()[0].text

    def arguments(self) -> Arguments:
        """The numbers and tables, under the names that `source()` gives them."""
        source, code = self._source()
        pairs = zip(source.roles, code._tables, strict=True)
        tables = [x.reshape(1) if role == SCALAR else x for role, x in pairs]
        return dict(zip(source.numbers + source.tables, [*code._numbers, *tables], strict=True))

    def _source(self) -> tuple[Source, Code]:
        code = self._complete({})[0] if "q" in self._given else self
        kinds = tuple((x.dtype, x.ndim, getattr(x, "requires_grad", False)) for x in code._tables)
        return write_source(code._text, kinds), code

    def _with(self, **settings: Any) -> Self:
        return type(self)(self._text, self._numbers, self._tables, {**self._given, **settings})

    def _complete(self, keywords: Arguments) -> tuple[Code, Arguments]:
        """The variant's function, and the arguments of a call, but for the variant's own."""
        arguments = {"q": None, "k": None, "v": None, "out": None, **self._given, **keywords}
        if "q" in self._given and "q" in keywords:
            raise Error("heed: this pipeline has its operands already; pass it to heed.run")
        q, k, v = arguments["q"], arguments["k"], arguments["v"]
        if self._text and v is not None and Operand not in (type(q), type(k), type(v)):
            return self, arguments

        pages = [operand_of(x).parts.get("page_table") for x in (k, v) if x is not None]
        if pages and pages[0] is not pages[-1]:
            raise Error("heed: k and v are paged differently, expected one page table for both")
        staged = {name: _take_operand(name, arguments) for name in ("q", "k", "v")}
        # The C interface needs a stage after Scores.
        parts = [Code(*call("Scores", staged["q"], staged["k"])), self if self._text else _KEEP]
        if v is None:
            arguments["v"] = _stand_in_for_values(arguments)
        else:
            parts.append(Code(*call("Values", staged["v"])))
        return Code(*joined("", _PIPE, parts, "")), arguments


_KEEP = Code("Modify(score)")


def _take_operand(name: str, arguments: Arguments) -> Code:
    """Leaves the operand's arrays in `arguments`, and returns its stages."""
    operand = operand_of(arguments[name])
    arguments[name] = operand.array
    if "scales" in operand.parts:
        scales = operand.parts["scales"]
        is_fixed = getattr(scales, "ndim", 0) <= 1
        arguments[f"{name}_scale" if is_fixed else f"{name}_scales"] = scales
    if "page_table" in operand.parts:
        arguments["page_table"] = operand.parts["page_table"]
    return Code(*joined("", " | ", (Code(name), *operand.stages), ""))


def _stand_in_for_values(arguments: Arguments) -> Any:
    """The output is as wide as v, which a pipeline without Values does not read."""
    q, k, pages = arguments["q"], arguments["k"], arguments.get("page_table")
    if getattr(q, "ndim", None) != 4 or getattr(k, "ndim", None) != 4:
        raise Error("heed: q and k are tensors of rank 4: (batch, head, position, feature)")
    return new_like(q, (1, 1, 1, k.shape[2] * (1 if pages is None else pages.shape[-1])))


def combine_masks(before: str, operator: str, masks: Any) -> Stages:
    for mask in masks:
        _expect_stages(mask)
        if _PIPE in mask._text:
            raise Error("heed: &, ~ and any_of take single masks; join the masks of one with &")
    return Stages(*joined(before, operator, masks, ")"))


def any_of(first: Stages, *others: Stages) -> Stages:
    """The mask that keeps what any of these keeps, which C++ writes with ||."""
    return combine_masks("(", " || ", (first, *others))


def _setter(name: str) -> Any:
    return lambda self, value: self._with(**{name: value})


class ScoresStage(Stages):
    scale = _setter("scale")
    query_offset, key_offset = _setter("query_offset"), _setter("key_offset")
    lengths, cache_lengths = _setter("lengths"), _setter("cache_lengths")
    key_starts, key_lengths = _setter("key_starts"), _setter("key_lengths")
    query_lengths, ragged = _setter("query_lengths"), _setter("ragged")


def Scores(q: Any, k: Any = None) -> ScoresStage:
    """Starts a pipeline with q and k, or with scores that exist already, of rank 4."""
    if k is not None:
        return ScoresStage("", given={"q": q, "k": k})
    if getattr(q, "ndim", None) != 4:
        raise Error("heed: Scores takes q and k, or scores of rank 4")
    batch, heads, queries, keys = q.shape
    empty = {
        "q": new_like(q, (batch, heads, queries, 0)),
        "k": new_like(q, (batch, heads, keys, 0)),
    }
    return ScoresStage(*call("DenseBias", table("scores", q)), empty)


def Values(v: Any) -> Stages:
    return Stages("", given={"v": v})


def expect_pipeline(pipeline: Any, function: str) -> None:
    if not isinstance(pipeline, Stages) or "q" not in pipeline._given:
        raise Error(f"heed: {function} takes a pipeline that starts with Scores(q, k)")


def run(pipeline: Stages, out: Any = None, *, stream: int | None = None, **keywords: Any) -> Any:
    """Runs a pipeline that starts with Scores, and returns what it stops at."""
    expect_pipeline(pipeline, "run")
    code, arguments = pipeline._complete({"out": out, **keywords})
    return call_library(bind(code, arguments), arguments, stream)
