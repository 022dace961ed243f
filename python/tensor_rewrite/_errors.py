"""The one exception, and the places in source text that it points to."""

from __future__ import annotations

import json
from typing import Any, Literal, NamedTuple

Kind = Literal["io", "rules", "model", "argument", "unsupported", "evaluation", "mismatch", "other"]


class Position(NamedTuple):
    """A place in a rule file or in graph text. Lines and columns count from 1."""

    file: str
    line: int
    column: int


class Error(Exception):
    """Something was refused, or a result differs from its original. `str` gives the whole diagnostic."""

    __module__ = "tensor_rewrite"

    kind: Kind
    """What sort of failure it is."""
    message: str
    """The cause, in one line."""
    help: str | None
    """A suggested fix."""
    position: Position | None
    """The file, line and column, if the mistake is in a text."""

    def __init__(
        self, diagnostic: str, message: str, help: str | None, position: tuple[str, int, int] | None, kind: Kind = "other"
    ) -> None:
        super().__init__(diagnostic, message, help, position, kind)
        self.kind, self.message, self.help = kind, message, help
        self.position = None if position is None else Position(*position)

    def __str__(self) -> str:
        return str(self.args[0])


def refusal(kind: Kind, message: str) -> Error:
    """An error that reads as those of the native part do."""
    return Error(f"error: {message}", message, None, None, kind)


def with_positions(text: str) -> Any:
    """Parses JSON, and makes a `Position` of each."""
    return json.loads(text, object_hook=lambda own: Position(**own) if tuple(own) == Position._fields else own)
