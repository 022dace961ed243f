"""The forms in which a model is given."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, TypeAlias

from . import _native
from ._rules import PathLike, Rules, RuleSet, compiled

if TYPE_CHECKING:
    import onnx

_Bytes = bytes | bytearray | memoryview


class Loaded:
    """A graph, with the rules that declare its operators. A `Result` is one."""

    def __init__(self, graph: _native.Graph, rules: RuleSet, name: str) -> None:
        self._graph, self._rules, self._name = graph, rules, name


Model: TypeAlias = "PathLike | _Bytes | onnx.ModelProto | Loaded"


def is_model(model: object) -> bool:
    # By name, so that `onnx` need not be installed.
    return isinstance(model, str | os.PathLike | _Bytes | Loaded) or type(model).__name__ == "ModelProto"


def load(model: Model, rules: Rules | None) -> Loaded:
    """Without `rules`, they are a result's own, or else the built-in ones."""
    if not is_model(model):
        raise TypeError(f"a model is a path, bytes, an onnx.ModelProto or a Result, not {type(model).__name__}")
    if isinstance(model, Loaded):
        return Loaded(model._graph, model._rules if rules is None else compiled(rules), model._name)
    rules = compiled(rules)
    if isinstance(model, str | os.PathLike):
        return Loaded(_native.Graph(model, rules._rules), rules, os.fsencode(model).decode(errors="replace"))
    data = bytes(model) if isinstance(model, _Bytes) else model.SerializeToString()
    return Loaded(_native.Graph(data, rules._rules), rules, "model")
