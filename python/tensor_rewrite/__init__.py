"""An optimizer for neural-network graphs whose rewrites are rules, not passes."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _native

if TYPE_CHECKING:
    import onnx

__all__ = ["Error", "Result", "RuleSet", "optimize"]
__version__: str = _native.VERSION

_Path = str | os.PathLike[str]
_Bytes = bytes | bytearray | memoryview


class Error(Exception):
    """A model, a rule file or an option was refused. `str` gives the whole diagnostic."""

    message: str
    """The cause, in one line."""
    help: str | None
    """A suggested fix."""
    position: tuple[str, int, int] | None
    """The file, line and column, if the mistake is in a text."""

    def __init__(self, diagnostic: str, message: str, help: str | None, position: tuple[str, int, int] | None) -> None:
        super().__init__(diagnostic, message, help, position)
        self.message, self.help, self.position = message, help, position

    def __str__(self) -> str:
        return str(self.args[0])


class RuleSet:
    """Compiled rules, which can serve any number of models and threads.

    Each path is a rule file, a folder of them, `"std"` or `"std.NAME"`. `text` is one more rule file.
    The built-in rules are among them only if a path or a `use` line says so.
    """

    def __init__(self, *paths: _Path, text: str | None = None) -> None:
        self._rules = _native.Rules(paths, text)


class Result:
    """An optimized model, as `optimize` gives it."""

    def __init__(self, optimized: _native.Optimized) -> None:
        self._optimized = optimized

    def save(self, path: _Path) -> None:
        """Writes the format that the extension names, as `rewrite -o` does."""
        self._optimized.save(path)

    def to_bytes(self) -> bytes:
        """The ONNX model with its weights inside, which must come to less than 2 GiB."""
        return self._optimized.to_bytes()

    def to_onnx(self) -> onnx.ModelProto:
        """The same model, parsed. It needs the `onnx` package."""
        import onnx

        return onnx.load_model_from_string(self.to_bytes())

    @property
    def text(self) -> str:
        """The graph text."""
        return self._optimized.text()

    @property
    def summary(self) -> str:
        """The operators and cost before and after, and how often each rule applied, as the command prints them."""
        return self._optimized.summary()

    @functools.cached_property
    def report(self) -> dict[str, Any]:
        """What `rewrite --report` writes as JSON."""
        report: dict[str, Any] = json.loads(self._optimized.report())
        return report


def optimize(
    model: _Path | _Bytes | onnx.ModelProto,
    rules: RuleSet | _Path | Iterable[_Path] = "std",
    target: str | None = None,
    *,
    skip: str | Iterable[str] = (),
    exact: bool = False,
    partial: bool = False,
    opset: int | None = None,
    dims: Mapping[str, int] | None = None,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    effort: int = 1,
    explain: str | None = None,
) -> Result:
    """Finds the cheapest model that the rules show to be equal to the one given, which is left as it is.

    Args:
        model: The path of a `.onnx` or `.graph` file, the bytes of either, or a parsed model.
        rules: A rule set, or the paths that make one.
        target: Decides the operators available and their costs. By default it is the graph's own, or `onnx`.
        skip: Rules to leave out, by their names or their files', such as `std.pooling`; or `fold`.
        exact: Leaves out the `approx` rules, which may round differently.
        partial: Gives a result even if the target lacks some of its nodes. The report's `unsupported` lists them.
        opset: Raises the model's opset first, so that newer operators can be used.
        dims: Fixes dynamic dimensions, by name.
        input_shapes: Fixes the shapes of inputs, by name.
        effort: Multiplies the limits of the search.
        explain: A rule, of which the report's `explanation` then says why it did or did not apply.

    Raises:
        Error: If the model, a rule file or an option is refused.
    """
    if not isinstance(rules, RuleSet):
        rules = RuleSet(rules) if isinstance(rules, str | os.PathLike) else RuleSet(*rules)
    options = {
        "target": target,
        "skip": [skip] if isinstance(skip, str) else list(skip),
        "exact": exact,
        "partial": partial,
        "opset": opset,
        "dims": list((dims or {}).items()),
        "input_shapes": [(name, list(shape)) for name, shape in (input_shapes or {}).items()],
        "effort": effort,
        "explain": explain,
    }
    return Result(_native.Optimized(_path_or_bytes(model), rules._rules, options))


def _path_or_bytes(model: _Path | _Bytes | onnx.ModelProto) -> _Path | bytes:
    if isinstance(model, str | os.PathLike):
        return model
    if isinstance(model, _Bytes):
        return bytes(model)
    # By name, so that `onnx` need not be installed.
    if type(model).__name__ != "ModelProto":
        raise TypeError(f"a model is a path, bytes or an onnx.ModelProto, not {type(model).__name__}")
    serialized: bytes = model.SerializeToString()
    return serialized
