"""Optimizing a model, and what can be done with the result."""

from __future__ import annotations

import functools
import html
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from . import _native
from ._arrays import to_tensors
from ._costs import Cost
from ._models import Loaded, Model, load
from ._options import Options, Settings
from ._rules import PathLike, Rules

if TYPE_CHECKING:
    import onnx
    from numpy.typing import ArrayLike, DTypeLike


@dataclass(frozen=True)
class Verification:
    """How well a result agreed with its original. `str` gives what `--verify` prints."""

    outputs: int
    """How many outputs had numbers to compare."""
    error: float
    """The largest error, as a share of its output's largest element."""
    omissions: list[str]
    """A line for each output and change of which the runs say nothing."""
    _line: str = field(repr=False)

    def __str__(self) -> str:
        return "\n".join([self._line, *self.omissions])


class Result(Loaded):
    """An optimized model, as `optimize` gives it. A notebook shows its changes."""

    def __init__(self, original: Loaded, settings: Settings, graph: _native.Graph, report: _native.Report) -> None:
        super().__init__(graph, original._rules, original._name)
        self._original, self._settings, self._report = original._graph, settings, report

    def verify(self, inputs: Mapping[str, ArrayLike] | None = None) -> Verification:
        """Runs the original and the result on the same inputs: these, or else the `samples`, or else made-up ones.

        Raises:
            Error: Of the kind `"mismatch"` if an output differs by more than rounding. Its `help` then names the rule
                responsible. Any other kind means that the two could not be compared.
        """
        tensors = None if inputs is None else to_tensors("inputs", inputs)
        fields, line = self._settings.optimizer.verify(self._original, self._graph, self._report, tensors, self._settings.cost)
        return Verification(**json.loads(fields), _line=line)

    def save(self, path: PathLike) -> None:
        """Writes the format that the extension names, as `rewrite -o` does."""
        self._graph.save(path)

    def to_bytes(self) -> bytes:
        """The ONNX model with its weights inside, which must come to less than 2 GiB."""
        return self._graph.to_bytes()

    def to_onnx(self) -> onnx.ModelProto:
        """The same model, parsed. It needs the `onnx` package."""
        import onnx

        return onnx.load_model_from_string(self.to_bytes())

    def to_html(self) -> str:
        """The page that `rewrite --report` writes, with each change drawn before and after."""
        return self._report.to_html(os.path.basename(self._name))

    @property
    def text(self) -> str:
        """The graph text."""
        return self._graph.text()

    @property
    def summary(self) -> str:
        """The operators and cost before and after, and how often each rule applied, as the command prints them."""
        return self._report.summary()

    @functools.cached_property
    def report(self) -> dict[str, Any]:
        """What `rewrite --report` writes as JSON."""
        report: dict[str, Any] = json.loads(self._report.to_json())
        return report

    def __repr__(self) -> str:
        before, after = (self.report[side]["operators"] for side in ("before", "after"))
        return f"<Result of {self._name!r}: operators {before} -> {after}>"

    def _repr_html_(self) -> str:
        # In a frame, the page's styles and the notebook's leave each other alone.
        style = "width: 100%; height: 36rem; border: 0; background: white; resize: vertical"
        return f'<iframe sandbox title="Changes" style="{style}" srcdoc="{html.escape(self.to_html())}"></iframe>'


def optimize(
    model: Model,
    rules: Rules | None = None,
    target: str | None = None,
    *,
    skip: str | Iterable[str] = (),
    exact: bool = False,
    partial: bool = False,
    opset: int | None = None,
    dtype: DTypeLike | None = None,
    samples: Mapping[str, ArrayLike] | None = None,
    effort: int = 1,
    cost: Cost | None = None,
    explain: str | None = None,
    dims: Mapping[str, int] | None = None,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    values: Mapping[str, ArrayLike] | None = None,
    freeze: bool = False,
    keep: str | Iterable[str] = (),
    start_from: str | Iterable[str] = (),
) -> Result:
    """Finds the cheapest model that the rules show to be equal to the one given, which is left as it is.

    Args:
        model: The path of a `.onnx` or `.graph` file, the bytes of either, a parsed model, or a result.
        rules: A rule set, or the paths that make one. By default they are a result's own, or the built-in ones.
        target: Decides the operators available and their costs. By default it is the graph's own, or `onnx`.
        skip: Rules to leave out, by their names or their files', such as `std.pooling`; or `fold`.
        exact: Leaves out the `approx` rules, which may round differently.
        partial: Gives a result even if the target lacks some of its nodes. The report's `unsupported` lists them.
        opset: Moves the model to this opset, down as far as 11, and lets rules use its newer operators.
        dtype: With `"f16"`, halves the weights and the arithmetic, but for what would overflow or lose too much.
        samples: Typical inputs, for the trial run of `dtype`. By default they are made up.
        effort: Multiplies the limits of the search.
        cost: Prices a `Node`, given what the target would charge. It runs on the calling thread, and what it raises ends the run.
        explain: A rule, of which the report's `explanation` then says why it did or did not apply.
        dims: Fixes dynamic dimensions, by name.
        input_shapes: Fixes the shapes of inputs, by name.
        values: Fixes the values of inputs, by name, and removes those inputs.
        freeze: Treats the initializers that are also inputs as constants.
        keep: Cuts the model: these values are its outputs, in this order.
        start_from: Cuts the model: these values become inputs.

    Raises:
        Error: If the model, a rule file or an option is refused.
    """
    original = load(model, rules)
    options = Options(
        skip=skip,
        exact=exact,
        partial=partial,
        opset=opset,
        dtype=dtype,
        samples=samples,
        effort=effort,
        cost=cost,
        dims=dims,
        input_shapes=input_shapes,
        values=values,
        freeze=freeze,
        keep=keep,
        start_from=start_from,
    )
    settings = Settings(original._rules, options, target, explain)
    return Result(original, settings, *settings.optimizer.optimize(original._graph, settings.cost))
