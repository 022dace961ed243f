#!/usr/bin/env python3
"""Run one optimizer, with its default settings, in a process of its own."""

import importlib
import os
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

PEERS = ["onnxsim", "onnxslim", "onnxoptimizer", "onnxscript", "onnxruntime"]
LIMIT_S = 300


@dataclass
class Run:
    error: str | None
    seconds: float
    peak_mb: float


def run(tool: str, source: Path, result: Path) -> Run:
    """`tool` is a peer's name or the path of `rewrite` with any options. A peer's time leaves out starting Python and imports."""
    paths = str(source), str(result)
    command = [sys.executable, __file__, tool, *paths] if tool in PEERS else [*shlex.split(tool), paths[0], "-o", paths[1]]
    with tempfile.NamedTemporaryFile("r") as peak:
        start = time.perf_counter()
        done = subprocess.run(["time", "-f%M", "-o", peak.name, "timeout", str(LIMIT_S), *command],
                              capture_output=True, text=True, check=False, env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"})
        seconds, peak_mb = time.perf_counter() - start, int(peak.read().split()[-1]) / 1024
    if done.returncode:
        return Run(f"exit {done.returncode}: " + " ".join(done.stderr.split())[-160:], seconds, peak_mb)
    return Run(None, float(done.stdout.split()[-1]) if tool in PEERS else seconds, peak_mb)


def peer(name: str, source: str, result: str) -> None:
    import onnx

    library = importlib.import_module({"onnxscript": "onnxscript.optimizer"}.get(name, name))
    start = time.perf_counter()
    if name == "onnxruntime":  # its basic level is the one that writes standard operators only
        options = library.SessionOptions()
        options.graph_optimization_level = library.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = result
        library.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    elif name == "onnxsim":
        onnx.save(library.simplify(onnx.load(source))[0], result)
    elif name == "onnxslim":
        onnx.save(library.slim(onnx.load(source)), result)
    else:
        onnx.save(library.optimize(onnx.load(source)), result)
    print(f"\n{time.perf_counter() - start}")


if __name__ == "__main__":
    peer(*sys.argv[1:])
