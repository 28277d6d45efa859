"""Wraps a backend's op in the checks of its record, which run once for each kind of call."""

import functools
import inspect
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

from nncore_spec.call import NOT_AN_ARRAY, CallChecker
from nncore_spec.errors import DTypeError
from nncore_spec.op import Op
from nncore_spec.primitives import Primitives
from nncore_spec.scoring_layers import Memo
from nncore_spec.types import Shape

SCALARS = frozenset({type(None), bool, int, float, str})
MAX_SIGNATURES = 1024
"""For each op. A program whose shapes never repeat must not fill the memory with them."""


def _all_are(kind: type, values: Any) -> bool:
    return isinstance(values, tuple | list) and all(isinstance(value, kind) for value in values)


OPTIONS: dict[Any, tuple[str, Callable[[Any], bool]]] = {
    bool: ("True or False", lambda value: isinstance(value, Integral | np.bool_)),
    int: ("a whole number", lambda value: isinstance(value, Integral)),
    int | None: ("a whole number or None", lambda value: value is None or isinstance(value, Integral)),
    float: ("a number", lambda value: isinstance(value, Real)),
    Shape: ("a tuple of whole numbers", lambda value: _all_are(Integral, value)),
    tuple[float, float]: ("two numbers", lambda value: _all_are(Real, value) and len(value) == 2),
}
"""What an argument of each annotation must be. An array is refused, as checks cannot read its contents."""


def checked(op: Op, declared: Callable[..., Any], method: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a backend's `method` in the checks of `op`, whose signature is that of `declared`.

    A check takes longer than a small op does. It reads only shapes, dtypes and options, which make the
    call's signature, so a call whose signature has passed before is let through.
    """
    parameters = list(inspect.signature(declared).parameters.values())[1:]
    names = [parameter.name for parameter in parameters]
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    typed = {p.name: OPTIONS[p.annotation] for p in parameters if p.annotation in OPTIONS}
    passed: set[tuple[Any, ...] | None] = set()

    def check(backend: Primitives, args: tuple[Any, ...], options: dict[str, Any]) -> None:
        arguments = {**defaults, **dict(zip(names, args, strict=False)), **options}
        if arguments.keys() != set(names):  # The call itself will raise Python's own TypeError.
            return
        for name, (words, fits) in typed.items():
            if not fits(arguments[name]):
                raise DTypeError(f"{op.name}: {name} must be {words}, not {arguments[name]!r}")
        call = CallChecker(backend, op.name, arguments)
        call.check(op.takes)
        if op.rule is not None:
            op.rule(call)

    @functools.wraps(method)
    def wrapper(self: Primitives, *args: Any, **options: Any) -> Any:
        try:
            values = (*args, *options.values()) if options else args
            signature = tuple(_signature(self, values, [type(self), *options]))
            is_known = signature in passed
        except NOT_AN_ARRAY:
            signature, is_known = None, False
        if not is_known:
            check(self, args, options)
            if len(passed) >= MAX_SIGNATURES:
                passed.clear()
            passed.add(signature)
        return method(self, *args, **options)

    wrapper.checks_arguments = True  # type: ignore[attr-defined]
    return wrapper


def _signature(backend: Primitives, values: Iterable[Any], signature: list[Any]) -> list[Any]:
    """Add to `signature` all that a check can see of the values: everything but the contents of arrays."""
    for value in values:
        kind = type(value)
        if kind is np.ndarray:
            signature += kind, value.shape, value.dtype
        elif kind in SCALARS:
            signature += kind, value
        elif isinstance(value, (tuple, list)):
            signature += kind, len(value)
            _signature(backend, value, signature)
        elif kind is Memo:
            signature.append(kind)
        elif isinstance(value, np.generic):
            signature += kind, value
        else:
            signature += kind, value.shape, backend.dtype(value)
    return signature
