#!/usr/bin/env python3
"""Convert each model of the corpus to f16, or lower it to opset 11, and run the result in ONNX Runtime.

usage: chores.py REWRITE CORPUS f16|opset [MODEL...]
Each result must pass ONNX's full checker, keep the interface, and give the original's outputs for its samples.
Exits 1 if one does not.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

import oracle

OPTIONS = {"f16": ["--dtype", "f16"], "opset": ["--opset", "11"]}
TOLERANCES = {"f16": 3e-2, "opset": 1e-3}  # as shares of an output's largest element
QUANTIZED_TOLERANCE = 5e-2  # one changed rounding moves a value by a whole step


def error(original: Path, result: Path, feeds: oracle.Feeds) -> float:
    pairs = zip(oracle.session(original).run(None, feeds), oracle.session(result).run(None, feeds))
    return max(float(np.abs(got - want).max() / np.abs(want).max()) for want, got in pairs)


def judge(rewrite: str, model: Path, chore: str, result: Path) -> tuple[bool, str]:
    done = subprocess.run([rewrite, model, *OPTIONS[chore], "-o", result], capture_output=True, text=True, check=False)
    if done.returncode:
        return "the model from opset" in done.stderr, "refused: " + " ".join(done.stderr.split())[:160]
    onnx.checker.check_model(result, full_check=True)
    samples = [dict(np.load(path)) for path in sorted(model.parent.glob(f"{model.stem}.*npz"))]
    quantized = any("Quantize" in node.op_type or node.op_type == "MatMulNBits" for node in oracle.operators(model))
    if fault := oracle.fault(model, result, samples, QUANTIZED_TOLERANCE if quantized else TOLERANCES[chore], scaled=True):
        return False, fault
    operators = oracle.operators(result)
    casts = sum(node.op_type == "Cast" for node in operators)
    size = result.stat().st_size / model.stat().st_size
    worst = max(error(model, result, feeds) for feeds in samples)
    return True, f"size {size:.2f}, error {worst:.1e}, {len(operators)} operators, {casts} casts"


def main(rewrite: str, corpus: str, chore: str, *names: str) -> int:
    failed = 0
    for model in sorted(Path(corpus).glob("*.onnx")):
        if model.stem in names or not names:
            with tempfile.TemporaryDirectory() as folder:
                holds, line = judge(rewrite, model, chore, Path(folder, "out.onnx"))
            failed += not holds
            print(f"{model.stem:18}{'' if holds else 'FAILED '}{line}", flush=True)
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) >= 4 and sys.argv[3] in OPTIONS else __doc__)
