"""An optimizer for neural-network graphs whose rewrites are rules, not passes."""

from . import _native
from ._analysis import Inspection, Plan, evaluate, inspect, plan
from ._check import Finding, Findings, check
from ._costs import Node, Value
from ._errors import Error, Position
from ._optimize import Result, Verification, optimize
from ._rules import RuleInfo, RuleSet, TargetInfo
from ._snapshots import SnapshotCase, snapshot_cases

__all__ = [
    "Error",
    "Finding",
    "Findings",
    "Inspection",
    "Node",
    "Plan",
    "Position",
    "Result",
    "RuleInfo",
    "RuleSet",
    "SnapshotCase",
    "TargetInfo",
    "Value",
    "Verification",
    "check",
    "evaluate",
    "inspect",
    "optimize",
    "plan",
    "snapshot_cases",
]
__version__: str = _native.VERSION
