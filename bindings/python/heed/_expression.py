"""Expressions, whose operators mean what they do on an array."""

import sys
import threading
from collections.abc import Callable
from typing import Any, NoReturn

from heed._library import Error
from heed._source import (
    SCALAR,
    TABLE,
    Code,
    checked,
    joined,
    number_slot,
    readable,
    table_slot,
    type_name,
)

# What an expression gives. An operation gives the greatest among its operands.
CONDITION, INTEGER, REAL = 0, 1, 2

# The functions and methods of PyTorch and NumPy, by name. heed._operations fills it.
OPERATIONS: dict[str, Callable[..., Any]] = {}


_OPERAND_NAMES = ("condition", "input", "other", "exponent")


class _Recording(threading.local):
    is_on = False  # whether a user's function is being traced, which was called with gradients on


RECORDING = _Recording()


class UnsupportedError(Error, AttributeError):
    """An operation that Heed lacks."""


def _forward(name: str) -> Any:
    return lambda *operands: OPERATIONS[name](*operands)


def _reflected(name: str) -> Any:
    return lambda right, left: OPERATIONS[name](left, right)


class Symbol:
    """What PyTorch and NumPy hand their operations to. `_like` is the call's q, if it is known."""

    _like: Any = None

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, arguments: Any = (), keywords: Any = None):  # type: ignore[no-untyped-def]
        if function is sys.modules["torch"].Tensor.where:  # which has its own order
            return Symbol.where(*arguments, **(keywords or {}))
        return _apply(function.__name__, arguments, keywords or {})

    def __array_function__(self, function: Any, _: Any, arguments: Any, keywords: Any) -> Any:
        return _apply(function.__name__, arguments, keywords)

    def __array_ufunc__(self, ufunc: Any, method: str, *arguments: Any, **keywords: Any) -> Any:
        return _apply(ufunc.__name__ if method == "__call__" else method, arguments, keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        operation(name)  # refuses one that is lacking, so that hasattr is right
        return lambda *arguments, **keywords: _apply(name, (self, *arguments), keywords)

    __add__, __radd__ = _forward("add"), _reflected("add")
    __sub__, __rsub__ = _forward("sub"), _reflected("sub")
    __mul__, __rmul__ = _forward("mul"), _reflected("mul")
    __truediv__, __rtruediv__ = _forward("div"), _reflected("div")
    __floordiv__, __rfloordiv__ = _forward("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _forward("remainder"), _reflected("remainder")
    __divmod__, __rdivmod__ = _forward("divmod"), _reflected("divmod")
    __pow__, __rpow__ = _forward("pow"), _reflected("pow")
    __and__, __rand__ = _forward("bitwise_and"), _reflected("bitwise_and")
    __or__, __ror__ = _forward("bitwise_or"), _reflected("bitwise_or")
    __xor__, __rxor__ = _forward("bitwise_xor"), _reflected("bitwise_xor")
    __lshift__, __rlshift__ = _forward("left_shift"), _reflected("left_shift")
    __rshift__, __rrshift__ = _forward("right_shift"), _reflected("right_shift")
    __matmul__, __rmatmul__ = _forward("matmul"), _reflected("matmul")
    __lt__, __le__, __gt__, __ge__ = _forward("lt"), _forward("le"), _forward("gt"), _forward("ge")
    __eq__, __ne__ = _forward("eq"), _forward("ne")
    __neg__, __pos__, __abs__ = _forward("neg"), _forward("positive"), _forward("abs")
    __invert__ = _forward("bitwise_not")
    __hash__ = object.__hash__

    def where(self, condition: Any, other: Any) -> Any:
        return OPERATIONS["where"](condition, self, other)

    def __bool__(self) -> NoReturn:
        raise Error(
            "heed: an expression has no truth value until the kernel runs; write where(c, a, b) "
            "for if, &, | and ~ for and, or and not, (a < b) & (b < c) for a < b < c, and "
            "heed.min or heed.max for Python's"
        )

    def __index__(self) -> NoReturn:
        raise Error(
            "heed: an expression is not a Python integer; index a tensor with it in place of a "
            "list or a range, and convert with .long() in place of int()"
        )

    def __float__(self) -> NoReturn:
        raise Error(
            "heed: an expression is not a Python number; use heed.exp or torch.exp in place of "
            "math.exp, and .float() in place of float()"
        )

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise Error("heed: NumPy cannot index by an expression; write heed.lookup(table, index)")

    def __len__(self) -> NoReturn:
        raise Error("heed: an expression is one number, and needs no torch.tensor around it")

    def __iter__(self) -> NoReturn:
        raise Error("heed: an expression is one number, and cannot be unpacked or looped over")


class Expression(Symbol, Code):
    """A formula in the placeholders, numbers and table reads."""

    # For a placeholder that is never negative, the text by which it indexes a table.
    _as_index: str | None = None

    def __init__(self, kind: int, text: str, numbers: Any = (), tables: Any = (), like: Any = None):
        self._kind = kind
        self._text = text
        self._numbers = numbers
        self._tables = tables
        self._like = like
        if kind == REAL and RECORDING.is_on and not sys.modules["torch"].is_grad_enabled():
            self._expect_no_gradient()

    def _expect_no_gradient(self) -> None:
        if "score" in self._text or any(getattr(x, "requires_grad", False) for x in self._tables):
            raise Error(
                "heed: an expression cannot follow an autograd.Function or torch.no_grad; use "
                ".detach(), as in x + (x.round() - x).detach()"
            )

    def __repr__(self) -> str:
        return f"<heed.Expression {readable(self._text)}>"

    def __getitem__(self, _: Any) -> NoReturn:
        raise Error("heed: an expression is one number, and has no axis to index")

    @property
    def device(self) -> Any:
        return getattr(self._like, "device", "cpu")

    @property
    def dtype(self) -> Any:
        is_double = self._like is not None and type_name(self._like.dtype) == "float64"
        name = ("bool", "int64", "float64" if is_double else "float32")[self._kind]
        return getattr(sys.modules.get("torch"), name, name)


class Row(Symbol):
    """A table of which only the first axes have been indexed, as in table[h][kv_idx]."""

    def __init__(self, table: Any, indices: tuple[Any, ...]) -> None:
        self._table, self._indices = table, indices

    def __getitem__(self, indices: Any) -> Any:
        return item(self._table, self._indices + _as_tuple(indices))


def operation(name: str) -> Callable[..., Any]:
    if name not in OPERATIONS:
        raise UnsupportedError(f"heed: an expression has no operation {name}")
    return OPERATIONS[name]


def _apply(name: str, arguments: Any, keywords: dict[str, Any]) -> Any:
    """A call as PyTorch or NumPy spell it, in which the operands too may have names."""
    if keywords:
        keywords = dict(keywords)
        named = [keywords.pop(x) for x in _OPERAND_NAMES if x in keywords]
        arguments = (*arguments, *named)
    try:
        return operation(name)(*arguments, **keywords)
    except TypeError as error:
        if error.__traceback__ is None or error.__traceback__.tb_next is not None:
            raise
        given = ", ".join([f"{len(arguments)} operands", *keywords])
        raise Error(f"heed: {name} of an expression cannot take {given}") from None


def placeholder(kind: int, text: str, as_index: str | None = None, like: Any = None) -> Expression:
    made = Expression(kind, text, (), (), like)
    made._as_index = as_index
    return made


def is_array(x: Any) -> bool:
    return hasattr(x, "__dlpack__")


def _kind_of(table: Any) -> int:
    name = str(table.dtype)
    return CONDITION if "bool" in name else INTEGER if "int" in name else REAL


def _exact_reader(table: Any) -> str:
    """C++'s lookup gives the accumulation type, where an array's entry keeps its precision."""
    return "traced::lookup_double" if "float64" in str(table.dtype) else "lookup"


def term(x: Any) -> Expression:
    """An operand. Unless it was an expression, its text may be that of a plain C++ number."""
    if isinstance(x, Expression):
        return x
    if isinstance(x, bool):
        return Expression(CONDITION, "$flag:bool$", (x,))
    if isinstance(x, int):
        slot = "$n:int$" if -(2**31) <= x < 2**31 else "$n:std::int64_t$"
        return Expression(INTEGER, slot, (x,))
    if isinstance(x, float):
        return Expression(REAL, "$x:double$", (x,))
    if isinstance(x, Row):
        raise Error(
            f"heed: a table of rank {x._table.ndim} is indexed on {len(x._indices)} of its axes, "
            "expected all, as an expression is one number"
        )
    if not hasattr(x, "ndim"):
        raise Error(f"heed: an operand is a {type(x).__name__}, expected a number or an expression")
    if not hasattr(x, "__dlpack__"):  # a scalar of NumPy's
        return term(x.item())
    if any(extent != 1 for extent in x.shape):
        raise Error(
            f"heed: a tensor of shape {tuple(x.shape)} is used whole, expected one entry of it; "
            "index it, as in slopes[head]"
        )
    return _only_entry(_exact_reader(x), x)


def _only_entry(reader: str, x: Any) -> Expression:
    return function(_kind_of(x), reader, table_slot("scalar", SCALAR, x), Code("0"))


def expression(x: Any) -> Expression:
    """An operand whose text is that of a C++ expression."""
    made = term(x)
    return function(made._kind, "traced::constant", made) if made._text[0] == "$" else made


def function(kind: int, name: str, *parts: Code) -> Expression:
    like = None
    for part in parts:
        if isinstance(part, Expression) and part._like is not None:
            like = part._like
    text, numbers, tables = joined(f"{name}(", ", ", parts, ")")
    return Expression(kind, text, numbers, tables, like)


def operands(first: Any, *others: Any) -> list[Expression]:
    """The terms of an operation, of which C++ needs one to be an expression."""
    terms = [term(x) for x in others]
    has_expression = any(x._text[0] != "$" for x in terms)
    return [term(first) if has_expression else expression(first), *terms]


def infix(symbol: str, a: Any, b: Any, kind: int | None = None) -> Expression:
    """flex_attention comes here several times in each call, so it saves on calls of its own."""
    left = a if isinstance(a, Expression) else term(a)
    right = b if isinstance(b, Expression) else term(b)
    if left._text[0] == "$" == right._text[0]:
        left = expression(left)
    return Expression(
        max(INTEGER, left._kind, right._kind) if kind is None else kind,
        checked(f"({left._text} {symbol} {right._text})"),
        left._numbers + right._numbers,
        left._tables + right._tables,
        right._like if left._like is None else left._like,
    )


def _as_tuple(indices: Any) -> tuple[Any, ...]:
    return indices if isinstance(indices, tuple) else (indices,)


def _index(x: Any) -> Expression:
    if x is None or x is Ellipsis or isinstance(x, (slice, list)):
        raise Error(
            "heed: a table is indexed by one integer on each axis, not by a slice or a list"
        )
    if (index := term(x))._kind != INTEGER:
        raise Error("heed: a table's index is not an integer; convert it with .long()")
    return index


def lookup(table: Any, *indices: Any) -> Expression:
    """An entry of a tensor or an array of rank 0 to 4. A negative index is out of range."""
    if not is_array(table):
        raise Error(f"heed: lookup reads a tensor or an array, not a {type(table).__name__}")
    if len(indices) != table.ndim or table.ndim > 4:
        raise Error(
            f"heed: a table of rank {table.ndim} has {len(indices)} indices, expected a rank of 0 "
            "to 4 and one for each axis"
        )
    if not indices:
        return _only_entry("lookup", table)
    return _read("lookup", table, [_index(x) for x in indices])


def _read(reader: str, table: Any, indices: list[Expression]) -> Expression:
    return function(_kind_of(table), reader, table_slot("table", TABLE, table), *indices)


def _wrapped(x: Any, table: Any, axis: int) -> Expression:
    index = _index(x)
    if index._as_index is not None:
        return Expression(INTEGER, index._as_index, like=index._like)
    size = number_slot("extent", "std::int64_t", table.shape[axis])
    return function(INTEGER, "traced::from_end", expression(index), size)


def item(table: Any, indices: Any) -> Expression | Row:
    """table[indices], where a negative index counts from the end."""
    indices = _as_tuple(indices)
    if len(indices) == table.ndim <= 4:
        wrapped = [_wrapped(x, table, axis) for axis, x in enumerate(indices)]
        return _read(_exact_reader(table), table, wrapped)
    if len(indices) < table.ndim:
        return Row(table, tuple([_index(x) for x in indices]))
    return lookup(table, *indices)  # which refuses it
