#!/usr/bin/env python3
"""Optimize seeded random graphs, and compare each with its original in ONNX Runtime. Other options go to REWRITE.

Exits 1 if a result differs, does not load or is not valid ONNX, or if most graphs could not be judged.
"""

import argparse
import sys
from collections import Counter
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import onnx

from common import Common
from draft import TYPES, Settings
from shrink import shrink
from verdict import SAME, SKIPPED, judge
from wide import Wide


def trial(command: list[str], seed: int, settings: Settings, *, shrinks: bool = False, keep: Path | None = None) -> str:
    draft = (Wide if settings.wide else Common)(seed, settings)
    outputs = draft.grow()
    model, samples = draft.finish(draft.nodes, outputs)
    verdict = judge(command, model, samples)
    if verdict in (SAME, SKIPPED):
        return verdict
    if keep:
        keep.mkdir(parents=True, exist_ok=True)
        onnx.save(model, keep / f"seed{seed}.onnx")
    return shrink(command, draft, outputs) if shrinks else verdict


def crashes_alone(seed: int, settings: Settings) -> bool:
    """Whether ONNX Runtime crashes with no optimizer involved."""
    with ProcessPoolExecutor(1) as worker:
        failing = [sys.executable, "-c", "exit(1)"]
        return isinstance(worker.submit(trial, failing, seed, settings).exception(), BrokenExecutor)


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("rewrite", metavar="REWRITE")
    parser.add_argument("first", type=int, metavar="FIRST_SEED")
    parser.add_argument("count", type=int, metavar="COUNT")
    parser.add_argument("--wide", action="store_true", help="add rarer operators, loops and other ways to store a model")
    parser.add_argument("--empty", action="store_true", help="give dynamic axes the extent 0 in some runs")
    parser.add_argument("--types", metavar="A,B", help="the element types, as numpy names them")
    parser.add_argument("--keep-inputs", type=int, metavar="N", help="make constants of all inputs but the first N")
    parser.add_argument("--shrink", action="store_true", help="reduce each graph that fails, and print it")
    parser.add_argument("--save", type=Path, metavar="DIR", help="write each graph that fails to DIR/seedN.onnx")
    return parser


def main() -> int:
    arguments, options = parser().parse_known_args()
    types = tuple(islice(cycle(arguments.types.split(",")), len(TYPES))) if arguments.types else TYPES
    settings = Settings(wide=arguments.wide, empty=arguments.empty, types=types, inputs=arguments.keep_inputs)
    command, tally = [arguments.rewrite, *options], Counter[str]()
    # ONNX Runtime can crash on a guess, so it runs in another process.
    worker = ProcessPoolExecutor(1)
    for seed in range(arguments.first, arguments.first + arguments.count):
        try:
            verdict = worker.submit(trial, command, seed, settings, shrinks=arguments.shrink, keep=arguments.save).result()
        except BrokenExecutor:
            verdict = SKIPPED if crashes_alone(seed, settings) else "crash: ONNX Runtime crashed on the result"
            worker = ProcessPoolExecutor(1)
        if verdict not in (SAME, SKIPPED):
            print(f"seed {seed}: {verdict}", flush=True)
        tally[verdict if verdict in (SAME, SKIPPED) else "failed"] += 1
    worker.shutdown()
    print(f"{tally[SAME]} same, {tally[SKIPPED]} skipped, {tally['failed']} failed")
    return int(tally["failed"] > 0 or tally[SKIPPED] > tally[SAME])


if __name__ == "__main__":
    sys.exit(main())
