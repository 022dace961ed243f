"""Snapshot tests: a folder of models, each beside the text that optimizing it should give."""

from __future__ import annotations

import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from . import _native
from ._options import Options, Settings, refuse_others
from ._rules import PathLike, Rules, compiled

if TYPE_CHECKING:
    from typing_extensions import Unpack


class SnapshotCase:
    """One model of a folder, as `snapshot_cases` gives it. `str` gives its name."""

    name: str
    """Its path below the folder. The extension is left out unless it tells two models apart."""
    path: Path
    """The model's file."""
    snapshot: Path
    """The snapshot's file, which may not exist yet."""

    def __init__(self, case: _native.Case) -> None:
        name, self.path, self.snapshot = case.paths()
        self.name, self._case = name.as_posix(), case

    def assert_matches(
        self,
        rules: Rules | None = None,
        target: str | None = None,
        *,
        update: bool = False,
        record_refusal: bool = False,
        **options: Unpack[Options],
    ) -> None:
        """Optimizes the model, verifies the result and compares it with the snapshot, as `rewrite test` does.

        It warns of a result that could not be verified, or only in part.

        Args:
            rules: As for `optimize`, unless there is a `NAME.rules` beside the model.
            target: As for `optimize`.
            update: Writes the snapshot where it differs, unless the result is wrong or refused.
            record_refusal: Makes the refusal of the model or its rules the snapshot.
            options: Those of `optimize`, but for `explain`.

        Raises:
            AssertionError: If the result is wrong, or differs from the snapshot, or there is none.
            Error: If the case is refused, and its snapshot does not expect that.
        """
        __tracebackhide__ = True  # pytest then shows the caller's line.
        refuse_others("assert_matches", options, Options)
        settings = Settings(compiled(rules), options, target)
        remark, failure, diff = self._case.run(settings.optimizer, settings.cost, update, record_refusal)
        if remark not in (None, "refused"):
            warnings.warn(f"{self.name}: {remark}", stacklevel=2)
        if failure is not None:
            advice = "" if diff is None else f"\n{diff}if the new result is as it should be, `update=True` writes it"
            raise AssertionError(failure.removeprefix("error: ") + advice)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<SnapshotCase {self.name!r}>"


def snapshot_cases(folder: PathLike) -> list[SnapshotCase]:
    """A case for each `NAME.graph` and `NAME.onnx` in a folder or below it, in the order of their paths.

    Raises:
        Error: If there are none, so that a wrong path cannot pass for a suite.
    """
    # Absolute, since tests often change the working directory after they are collected.
    return [SnapshotCase(case) for case in _native.Case.find(os.path.abspath(folder))]
