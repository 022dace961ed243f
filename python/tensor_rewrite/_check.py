"""Looking for counterexamples to rules."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from . import _native
from ._arrays import to_tensors
from ._errors import Position, refusal, with_positions
from ._models import Model, is_model, load
from ._options import names
from ._rules import Rules, RuleSet, listed

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Finding:
    """What was found of one rule. It is true if the rule has passed. `str` gives its line or its diagnostic."""

    rule: str
    position: Position
    verdict: Literal["verified", "ok", "inexact", "untested", "wrong"]
    passed: bool
    """Whether the rule is verified or ok."""
    instances: int
    """How many matches were evaluated."""
    detail: str | None
    """What it is verified for or why it is not, how its sides differ, or what kept it untested."""
    counterexample: str | None
    """Graph text whose outputs are the two sides, and whose inputs have values on which they differ."""
    _text: str = field(repr=False)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self._text


@dataclass(frozen=True)
class Findings:
    """What `check` found. It is true if every rule has passed. `str` gives what `rewrite check` prints."""

    rules: list[Finding]
    """One for each rule, by file and name."""
    _text: str = field(repr=False)

    @property
    def passed(self) -> bool:
        """Whether each rule is verified or ok."""
        return all(self.rules)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self._text


def check(
    rules: Rules,
    *,
    only: str | Iterable[str] = (),
    on: Model | Iterable[Model] = (),
    inputs: Mapping[str, ArrayLike] | Iterable[Mapping[str, ArrayLike] | None] = (),
    instances: int = 400,
    exhaustive: bool = False,
    budget: int = 30_000,
    seed: int = 0,
) -> Findings:
    """Looks for a counterexample to each rule, on every core. A rule that fails is a finding, and no error.

    Args:
        rules: The paths of the rules to check. Of a rule set, yours are checked, or the built-in ones if it has no others.
        only: Checks only these rules, or the rules of these files.
        on: Also tests the rules on their matches in these models.
        inputs: The inputs for each of those, in order. By default they are seeded random ones.
        instances: How many random instances each direction of a rule gets.
        exhaustive: Also verifies each rule on every instance up to a bound, for all values.
        budget: The most instances within such a bound. More allow a higher bound.
        seed: Generates other instances. A seed always gives the same ones.

    Raises:
        Error: If a rule file, a model or an option is refused.
    """
    built_in = None
    if not isinstance(rules, RuleSet):
        paths = [os.fspath(path) for path in listed(rules)]
        built_in = [path for path in paths if path.partition(".")[0] == "std" and not os.path.isfile(path)]
        rules = RuleSet(*paths)
    given: Any = on
    models = [load(model, rules) for model in ([given] if is_model(given) else given)]
    feeds = [inputs] if isinstance(inputs, Mapping) else list(inputs)
    if len(feeds) > len(models):
        raise refusal("argument", "there are more `inputs` than models in `on`")
    options = {
        "built_in": built_in,
        "only": names(only),
        "on": [
            (model._name, model._graph, None if feed is None else to_tensors("inputs", feed))
            for model, feed in itertools.zip_longest(models, feeds)
        ],
        "instances": instances,
        "exhaustive": exhaustive,
        "budget": budget,
        "seed": seed,
    }
    findings, text = _native.check(rules._rules, options)
    return Findings([Finding(**with_positions(fields), passed=passed, _text=own) for fields, passed, own in findings], text)
