"""Heed's operations under their C++ names, and those of PyTorch and NumPy in terms of them."""

import builtins
import math
from collections.abc import Callable
from typing import Any

from heed._expression import (
    CONDITION,
    INTEGER,
    OPERATIONS,
    REAL,
    Expression,
    Symbol,
    UnsupportedError,
    expression,
    function,
    infix,
    item,
    operands,
    operation,
    term,
)
from heed._library import Error
from heed._source import Code, type_name

_CASTS = {
    "bool": (CONDITION, "bool"),
    **dict.fromkeys(("int8", "uint8", "int16", "uint16", "int32"), (INTEGER, "int")),
    **dict.fromkeys(("int", "uint32", "int64"), (INTEGER, "std::int64_t")),
    "float16": (REAL, "float16"),
    "bfloat16": (REAL, "bfloat16"),
    "float32": (REAL, "float"),
    "float64": (REAL, "double"),
}

# What and_masks and or_masks start from. They are left out wherever they change nothing.
ALWAYS, NEVER = "traced::constant(true)", "traced::constant(false)"


def _arithmetic(name: str, *arguments: Any) -> Expression:
    terms = operands(*arguments)
    return function(builtins.max([INTEGER, *[x._kind for x in terms]]), name, *terms)


def _elementary(name: str) -> Callable[[Any], Expression]:
    return lambda x: function(REAL, name, expression(x))


def _call(kind: int, name: str, *arguments: Any) -> Expression:
    return function(kind, "call", Code(f"traced::{name}{{}}"), *operands(*arguments))


sqrt, exp, log = _elementary("sqrt"), _elementary("exp"), _elementary("log")
exp2, log2, log1p = _elementary("exp2"), _elementary("log2"), _elementary("log1p")
tanh, sigmoid, softplus = _elementary("tanh"), _elementary("sigmoid"), _elementary("softplus")
erf, sin, cos = _elementary("erf"), _elementary("sin"), _elementary("cos")


def pow(base: Any, exponent: Any) -> Expression:
    """In floating point, as in C++. `**` on two integers gives an integer."""
    return function(REAL, "pow", *operands(base, exponent))


def abs(x: Any) -> Expression:
    return _arithmetic("abs", x)


def floor(x: Any) -> Expression:
    return _arithmetic("floor", x)


def min(a: Any, b: Any) -> Expression:
    return _and(a, b) if _are_conditions(a, b) else _arithmetic("min", a, b)


def max(a: Any, b: Any) -> Expression:
    return _or(a, b) if _are_conditions(a, b) else _arithmetic("max", a, b)


def clamp(x: Any, min: Any = None, max: Any = None) -> Expression:
    """At a bound the gradient goes to x, as the second operand of min and max takes a tie."""
    if min is None:
        return _arithmetic("min", max, x)
    return _arithmetic("max", min, x) if max is None else _arithmetic("clamp", x, min, max)


def where(condition: Any, input: Any, other: Any) -> Expression:
    """What the branch not taken holds, even NaN, has no effect."""
    a, b = term(input), term(other)
    kind = builtins.max(a._kind, b._kind)
    return function(kind, "where", expression(truth(condition)), a, b)


def cast(x: Any, dtype: Any) -> Expression:
    """Converts to bool, int, or a dtype or its name. `float` is float64, as in NumPy."""
    if (name := type_name(dtype)) not in _CASTS:
        raise Error(f"heed: cast converts to one of {', '.join(_CASTS)}, not to {name}")
    kind, cpp_type = _CASTS[name]
    return function(kind, f"cast<{cpp_type}>", expression(x))


def truth(x: Any) -> Expression:
    return made if (made := term(x))._kind == CONDITION else cast(made, bool)


def _are_conditions(a: Any, b: Any) -> bool:
    return term(a)._kind == term(b)._kind == CONDITION


def _logical(symbol: str, neutral: str) -> Callable[[Any, Any], Expression]:
    def combine(a: Any, b: Any) -> Expression:
        a, b = truth(a), truth(b)
        if neutral in (a._text, b._text):
            return b if a._text == neutral else a
        return infix(symbol, a, b, CONDITION)

    return combine


_and, _or = _logical("&&", ALWAYS), _logical("||", NEVER)


def _not(x: Any) -> Expression:
    return function(CONDITION, "!", expression(truth(x)))


def _comparison(symbol: str) -> Callable[[Any, Any], Any]:
    def compare(a: Any, b: Any) -> Any:
        if b is None:
            return NotImplemented
        # C++ refuses a condition here, which there is most often a chained comparison.
        a, b = term(a), term(b)
        if CONDITION in (a._kind, b._kind):
            a, b = infix("+", a, 0), infix("+", b, 0)
        return infix(symbol, a, b, CONDITION)

    return compare


def _xor(a: Any, b: Any) -> Expression:
    return _comparison("!=")(truth(a), truth(b))


def _bitwise(symbol: str, logical: Callable[[Any, Any], Expression]) -> Callable[[Any, Any], Any]:
    def combine(a: Any, b: Any) -> Any:
        if isinstance(b, Code) and not isinstance(b, Expression):
            return NotImplemented  # a stage, which explains the mistake
        a, b = term(a), term(b)
        if REAL in (a._kind, b._kind):
            raise Error(
                f"heed: {symbol} takes conditions or integers; it binds tighter than a comparison, "
                f"so write (a < b) {symbol} (c < d)"
            )
        if _are_conditions(a, b):
            return logical(a, b)
        return infix(symbol, _integer(a), _integer(b))

    return combine


def _integer(x: Expression) -> Expression:
    return cast(x, "int32") if x._kind == CONDITION else x


def _shift(symbol: str) -> Callable[[Any, Any], Expression]:
    def shift(a: Any, count: Any) -> Expression:
        a, count = term(a), term(count)
        if REAL in (a._kind, count._kind):
            raise Error(f"heed: {symbol} takes integers; convert with .long()")
        # PyTorch's indices have 64 bits, and a program may shift into any of them.
        return infix(symbol, cast(a, int) if symbol == "<<" else _integer(a), _integer(count))

    return shift


def _invert(x: Any) -> Expression:
    if term(x)._kind == REAL:
        raise Error("heed: ~ takes a condition or an integer")
    return _not(x) if term(x)._kind == CONDITION else function(INTEGER, "~", expression(x))


def _add(a: Any, b: Any, *, alpha: Any = None) -> Expression:
    a, b = term(a), term(b if alpha is None else b * alpha)
    return _or(a, b) if a._kind == b._kind == CONDITION else infix("+", a, b)


def _subtract(a: Any, b: Any, *, alpha: Any = None) -> Expression:
    return infix("-", a, b if alpha is None else b * alpha)


def _multiply(a: Any, b: Any) -> Expression:
    a, b = term(a), term(b)
    return _and(a, b) if a._kind == b._kind == CONDITION else infix("*", a, b)


def _negate(x: Any) -> Expression:
    return _arithmetic("-", x)


def _real(x: Any) -> Expression:
    return made if (made := term(x))._kind == REAL else infix("*", made, 1.0)


def _floor_divide(a: Any, b: Any) -> Expression:
    quotient = infix("/", a, b)
    return _call(REAL, "FloorDivide", a, b) if quotient._kind == REAL else quotient


def _truncate(x: Any) -> Expression:
    return where(x < 0, -floor(-x), floor(x))


def _divide(a: Any, b: Any, *, rounding_mode: str | None = None) -> Expression:
    a, b = term(a), term(b)
    if rounding_mode == "floor":
        return _floor_divide(a, b)
    if rounding_mode == "trunc" and REAL in (a._kind, b._kind):
        return _truncate(infix("/", a, b))
    if rounding_mode == "trunc":
        return _floor_divide(abs(a), abs(b)) * where((a < 0) ^ (b < 0), -1, 1)
    return infix("/", a if b._kind == REAL else _real(a), b)


def _fmod(a: Any, b: Any) -> Expression:
    return infix("%", abs(a), abs(b)) * where(term(a) < 0, -1, 1)


def _on_reals(name: str) -> Callable[[Any], Expression]:
    """A function of traced.hpp that leaves an integer as it is."""
    return lambda x: _call(REAL, name, x) if x._kind == REAL else x


def _extremum(name: str, exact: Callable[[Any, Any], Expression]) -> Callable[[Any, Any], Any]:
    return lambda a, b: (
        _call(REAL, name, a, b) if REAL in (term(a)._kind, term(b)._kind) else exact(a, b)
    )


_minimum, _maximum = _extremum("Minimum", min), _extremum("Maximum", max)


def _power(base: Any, exponent: Any) -> Expression:
    if isinstance(exponent, (int, float)) and exponent == 2:  # exact, bounded and vectorised
        base = term(base) if isinstance(exponent, int) else _real(base)
        return infix("*", base, base)
    if REAL in (term(base)._kind, term(exponent)._kind):
        return pow(base, exponent)
    return cast(_call(REAL, "Round", pow(cast(base, float), exponent)), int)


def _softplus(x: Any, beta: float = 1.0, threshold: float = 20.0) -> Expression:
    return where(x * beta > threshold, x, softplus(x * beta) / beta)


def _to(x: Any, *arguments: Any, **keywords: Any) -> Any:
    """It ignores a device. In `table.to(score)`, x is a tensor."""
    if not isinstance(x, Symbol):
        return x.to(arguments[0].dtype)
    for target in (*arguments, keywords.get("dtype")):
        name = type_name(getattr(target, "dtype", target) if hasattr(target, "to") else target)
        if name in _CASTS:
            return cast(x, name)
    return x


def _filled(like: Any, value: Any, dtype: Any = None, **_: Any) -> Expression:
    kind = term(like)._kind if dtype is None else _CASTS[type_name(dtype)][0]
    if kind == CONDITION and isinstance(value, int):
        return Expression(CONDITION, ALWAYS if value else NEVER, like=like._like)
    return expression(float(value) if kind == REAL else int(value))


def _same(x: Any, *_: Any, **__: Any) -> Any:
    return x


def _lacking(name: str) -> Callable[..., Any]:
    def refuse(*_: Any, **__: Any) -> None:
        raise UnsupportedError(f"heed: an expression has no operation {name}")

    return refuse


def _swapped(name: str) -> Callable[[Any, Any], Any]:
    return lambda a, b: operation(name)(b, a)


def _binary(combine: Callable[[Any, Any], Any], name: str) -> Callable[..., Any]:
    """torch.min and torch.max with one argument, or with an axis, would reduce."""
    return lambda *xs: combine(*xs) if len(xs) == 2 else _lacking(f"{name} over an axis")()


_BY_NAMES: dict[str, Callable[..., Any]] = {
    "add __add__ __radd__": _add,
    "sub subtract __sub__": _subtract,
    "__rsub__": _swapped("sub"),
    "mul multiply __mul__ __rmul__": _multiply,
    "div divide true_divide __truediv__ __div__": _divide,
    "__rtruediv__ __rdiv__": _swapped("div"),
    "floor_divide __floordiv__": _floor_divide,
    "remainder mod __mod__": lambda a, b: infix("%", a, b),
    "fmod": _fmod,
    "divmod": lambda a, b: (_floor_divide(a, b), infix("%", a, b)),
    "pow power __pow__": _power,
    "neg negative": _negate,
    "positive clone contiguous": _same,
    "detach": _on_reals("Detach"),
    "abs absolute": abs,
    "lt less __lt__": _comparison("<"),
    "le less_equal __le__": _comparison("<="),
    "gt greater __gt__": _comparison(">"),
    "ge greater_equal __ge__": _comparison(">="),
    "eq equal __eq__": _comparison("=="),
    "ne not_equal __ne__": _comparison("!="),
    "logical_and": _and,
    "logical_or": _or,
    "logical_xor": _xor,
    "logical_not": _not,
    "bitwise_and __and__ __rand__": _bitwise("&", _and),
    "bitwise_or __or__ __ror__": _bitwise("|", _or),
    "bitwise_xor __xor__ __rxor__": _bitwise("^", _xor),
    "bitwise_not invert": _invert,
    "left_shift bitwise_left_shift __lshift__": _shift("<<"),
    "right_shift bitwise_right_shift __rshift__": _shift(">>"),
    "minimum": _minimum,
    "maximum": _maximum,
    "min": _binary(_minimum, "min"),
    "max": _binary(_maximum, "max"),
    "clamp clip": clamp,
    "clamp_min": lambda x, min: clamp(x, min),
    "clamp_max": lambda x, max: clamp(x, None, max),
    "where": where,
    "masked_fill": lambda x, mask, value: where(mask, value, x),
    "floor": floor,
    "ceil": lambda x: -floor(-x),
    "trunc": _truncate,
    "round": _on_reals("Round"),
    "sign": lambda x: _subtract(x > 0, x < 0) * (1.0 if x._kind == REAL else 1),
    "square": lambda x: _power(x, 2),
    "sqrt": sqrt,
    "rsqrt": lambda x: 1.0 / sqrt(x),
    "reciprocal": lambda x: 1.0 / x,
    "exp": exp,
    "exp2 special_exp2": exp2,
    "log": log,
    "log2": log2,
    "log10": lambda x: log(x) / math.log(10),
    "log1p special_log1p": log1p,
    "erf special_erf": erf,
    "tanh": tanh,
    "sigmoid special_expit": sigmoid,
    "sin": sin,
    "cos": cos,
    "relu": lambda x, inplace=False: max(x, 0),
    "leaky_relu": lambda x, negative_slope=0.01, inplace=False: where(x > 0, x, x * negative_slope),
    "silu": lambda x, inplace=False: x * sigmoid(x),
    "softplus": _softplus,
    "log_sigmoid": lambda x: -softplus(-x),
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(x) == math.inf,
    "isfinite": lambda x: abs(x) < math.inf,
    "to type type_as astype": _to,
    "bool": truth,
    "int": lambda x: cast(x, "int32"),
    "long": lambda x: cast(x, int),
    "half": lambda x: cast(x, "float16"),
    "bfloat16": lambda x: cast(x, "bfloat16"),
    "float": lambda x: cast(x, "float32"),
    "double": lambda x: cast(x, float),
    "ones_like": lambda x, **options: _filled(x, 1, **options),
    "zeros_like": lambda x, **options: _filled(x, 0, **options),
    "full_like": lambda x, fill_value, **options: _filled(x, fill_value, **options),
    "new_ones": lambda x, size, **options: _filled(x, 1, **options),
    "new_zeros": lambda x, size, **options: _filled(x, 0, **options),
    "new_full": lambda x, size, fill_value, **options: _filled(x, fill_value, **options),
    "new_tensor": _filled,
    "__getitem__ getitem": item,
    "matmul": _lacking("matmul"),
}
OPERATIONS.update({name: f for names, f in _BY_NAMES.items() for name in names.split()})
