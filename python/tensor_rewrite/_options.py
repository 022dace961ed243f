"""The options that several functions share. `optimize` describes them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from . import _native
from ._arrays import dtype_name, items, to_tensors
from ._costs import Cost, adapted
from ._rules import RuleSet

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike


class Interface(TypedDict, total=False):
    """Those that change a model's inputs and outputs."""

    dims: Mapping[str, int] | None
    input_shapes: Mapping[str, Sequence[int]] | None
    values: Mapping[str, ArrayLike] | None
    freeze: bool
    keep: str | Iterable[str]
    start_from: str | Iterable[str]


class Options(Interface, total=False):
    """All of them."""

    skip: str | Iterable[str]
    exact: bool
    partial: bool
    opset: int | None
    dtype: DTypeLike | None
    samples: Mapping[str, ArrayLike] | None
    effort: int
    cost: Cost | None


def refuse_others(function: str, given: Iterable[str], known: type[Interface]) -> None:
    for name in given:
        if name not in known.__annotations__:
            raise TypeError(f"{function}() got an unexpected keyword argument {name!r}")


def names(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


class Settings:
    """Rules and options, as the native part takes them."""

    def __init__(self, rules: RuleSet, options: Mapping[str, Any], target: str | None = None, explain: str | None = None) -> None:
        dtype, cost = options.get("dtype"), options.get("cost")
        native = {
            "target": target,
            "skip": names(options.get("skip", ())),
            "exact": options.get("exact", False),
            "partial": options.get("partial", False),
            "opset": options.get("opset"),
            "dtype": None if dtype is None else dtype_name(dtype),
            "samples": to_tensors("samples", options.get("samples")),
            "effort": options.get("effort", 1),
            "explain": explain,
            "dims": items("dims", options.get("dims")),
            "input_shapes": [(name, list(shape)) for name, shape in items("input_shapes", options.get("input_shapes"))],
            "values": to_tensors("values", options.get("values")),
            "freeze": options.get("freeze", False),
            "keep": names(options.get("keep", ())),
            "start_from": names(options.get("start_from", ())),
        }
        self.optimizer = _native.Optimizer(rules._rules, native)
        self.cost = None if cost is None else adapted(cost)
