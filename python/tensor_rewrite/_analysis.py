"""Running, planning and inspecting a model as it stands."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _native
from ._arrays import to_array, to_tensors
from ._models import Loaded, Model, load
from ._options import Interface, Settings, refuse_others
from ._rules import Rules

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray
    from typing_extensions import Unpack


class Inspection(dict[str, Any]):
    """The JSON of `rewrite inspect --json`. `str` gives the command's screen."""

    def __init__(self, fields: str, screen: str) -> None:
        super().__init__(json.loads(fields))
        self._screen = screen

    def __str__(self) -> str:
        return self._screen


class Plan(dict[str, Any]):
    """The JSON of `rewrite plan --json`. `str` gives the command's table, and a notebook draws the arena."""

    def __init__(self, fields: str, table: str, drawing: str) -> None:
        super().__init__(json.loads(fields))
        self._table, self._drawing = table, drawing

    def to_svg(self) -> str:
        """A drawing of the arena over time."""
        return self._drawing

    def __str__(self) -> str:
        return self._table

    _repr_svg_ = to_svg


def evaluate(
    model: Model, inputs: Mapping[str, ArrayLike] | None = None, rules: Rules | None = None, **interface: Unpack[Interface]
) -> dict[str, NDArray[Any]]:
    """Runs a model on the reference kernels, and gives its outputs by name and in order.

    Each input must have the element type that the model declares. `interface` are the options of `optimize` from `dims`
    to `start_from`, so `keep` shows the values inside a model.
    """
    loaded, optimizer = _load("evaluate", model, rules, interface)
    outputs = optimizer.evaluate(loaded._graph, to_tensors("inputs", inputs))
    return {name: to_array(tensor) for name, tensor in outputs}


def inspect(model: Model, rules: Rules | None = None, target: str | None = None, **interface: Unpack[Interface]) -> Inspection:
    """Gives a model's inputs, outputs, weights and operators, with what they cost on the target.

    `interface` are the options of `optimize` from `dims` to `start_from`.
    """
    loaded, optimizer = _load("inspect", model, rules, interface)
    return Inspection(*optimizer.prepare(loaded._graph).inspect(loaded._rules._rules, target))


def plan(model: Model, rules: Rules | None = None, target: str | None = None, **interface: Unpack[Interface]) -> Plan:
    """Lays a model's tensors out in one arena, in the layouts that the target takes. Its shapes must be static.

    `interface` are the options of `optimize` from `dims` to `start_from`.
    """
    loaded, optimizer = _load("plan", model, rules, interface)
    return Plan(*optimizer.prepare(loaded._graph).plan(loaded._rules._rules, target))


def _load(function: str, model: Model, rules: Rules | None, interface: Interface) -> tuple[Loaded, _native.Optimizer]:
    refuse_others(function, interface, Interface)
    loaded = load(model, rules)
    return loaded, Settings(loaded._rules, interface).optimizer
