"""What a cost function is shown."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from . import _native
from ._arrays import to_array
from ._errors import refusal

if TYPE_CHECKING:
    from numpy.typing import NDArray

_Parts = tuple[str | None, list[int | None] | None, _native.Tensor | None]


@dataclass(frozen=True)
class Value:
    """An operand or a result of a `Node`."""

    dtype: str | None
    """The element type as graph text names it, such as `"f32"`, if it is known."""
    shape: tuple[int | None, ...] | None
    """The extents, as far as they are known. Dynamic ones read as their stand-ins, as in a target's cost lines."""
    _tensor: _native.Tensor | None = field(default=None, repr=False, compare=False)

    def constant(self) -> NDArray[Any] | None:
        """A copy of its elements, if it is a constant. A weight that is yet to be folded has none."""
        return None if self._tensor is None else to_array(self._tensor)


@dataclass(frozen=True)
class Node:
    """One use of an operator, with the names and positions of ONNX's newest opset and with its defaults filled in."""

    op: str
    """The operator, with its domain unless it is standard: `Relu`, `acme.Dense`."""
    operands: tuple[Value | None, ...]
    """Up to the last that is given. `None` is an optional one that is left out."""
    attributes: dict[str, Any]
    """Numbers, strings, lists of those, and arrays."""
    results: tuple[Value | None, ...]


Cost = Callable[[Node, float], float]


def adapted(cost: Cost) -> Callable[..., float]:
    """The function that the native part calls."""
    if not callable(cost):
        raise TypeError(f"`cost` must be a function of a node and its usual cost, not {type(cost).__name__}")

    def call(
        op: str, operands: list[_Parts | None], attributes: dict[str, Any], results: list[_Parts | None], usual: float
    ) -> float:
        attributes = {name: to_array(own) if isinstance(own, _native.Tensor) else own for name, own in attributes.items()}
        answer = cost(Node(op, tuple(map(_value, operands)), attributes, tuple(map(_value, results))), usual)
        if not hasattr(answer, "__float__"):
            raise TypeError(f"the cost of {op} must be a number, not {type(answer).__name__}")
        if math.isnan(answer):
            raise refusal("argument", f"the cost of {op} cannot be NaN")
        return float(answer)

    return call


def _value(parts: _Parts | None) -> Value | None:
    if parts is None:
        return None
    dtype, shape, tensor = parts
    return Value(dtype, None if shape is None else tuple(shape), tensor)
