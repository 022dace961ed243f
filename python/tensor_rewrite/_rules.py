"""Rule sets, and what they hold."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass

from . import _native
from ._errors import Position, with_positions

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class RuleInfo:
    """What is known of a rule without running it."""

    name: str
    documentation: str
    """The `///` lines above it, as one line."""
    text: str
    """The rule as it is written."""
    position: Position
    """Where it starts. A built-in file is named `std.NAME`."""
    is_built_in: bool
    is_approx: bool
    """Whether it may round differently."""
    tolerance: float | None
    """For `approx(2e-3)`, that share of the largest element by which its sides may differ."""
    is_always: bool
    """Whether what it matches may not remain."""
    is_lowering: bool
    """Whether it applies only where a target lacks or lowers a call."""
    is_definition: bool
    """Whether it is the rule that the body of a declared operator implies."""


@dataclass(frozen=True)
class TargetInfo:
    """A target that a rule set offers."""

    name: str
    documentation: str
    """The `///` lines above it, as one line."""
    position: Position
    is_built_in: bool


class RuleSet:
    """Compiled rules, which can serve any number of models and threads.

    Each path is a rule file, a folder of them, `"std"` or `"std.NAME"`. `text` is one more rule file.
    The built-in rules are among them only if a path or a `use` line says so.
    """

    def __init__(self, *paths: PathLike, text: str | None = None) -> None:
        self._rules = _native.Rules(paths, text)
        for warning in self._rules.warnings():
            warnings.warn(warning, stacklevel=2)

    def list_rules(self) -> list[RuleInfo]:
        """The rules by file, each file's as they are written."""
        return [RuleInfo(**rule) for rule in with_positions(self._rules.list_rules())]

    def list_targets(self) -> list[TargetInfo]:
        """The targets, the built-in ones first."""
        return [TargetInfo(**target) for target in with_positions(self._rules.list_targets())]


Rules = RuleSet | PathLike | Iterable[PathLike]


def listed(paths: PathLike | Iterable[PathLike]) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def compiled(rules: Rules | None) -> RuleSet:
    """`None` stands for the built-in rules."""
    if rules is None:
        return _standard()
    return rules if isinstance(rules, RuleSet) else RuleSet(*listed(rules))


@functools.cache
def _standard() -> RuleSet:
    return RuleSet("std")
