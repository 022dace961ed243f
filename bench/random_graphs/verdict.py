"""Optimizing one model, and comparing the result with it in ONNX Runtime."""

import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.printer

from runtime import Feeds, session

SAME, SKIPPED = "same", "skipped"
LIMIT_S = 20
# As a share of an output's largest element, or of 1.
TOLERANCE, HALF_TOLERANCE = 2e-4, 2e-2


def difference(want: np.ndarray, got: np.ndarray, tolerance: float) -> str | None:
    if (want.dtype, want.shape) != (got.dtype, got.shape):
        return f"shape: {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    allowed = tolerance * max(1.0, float(abs(want).max(initial=0))) if want.dtype.kind == "f" else 0
    error = abs(want.astype(float) - got.astype(float)).max(initial=0)
    return None if error <= allowed else f"values: differ by {error:.3g}"


def judge(command: list[str], model: onnx.ModelProto, samples: list[Feeds]) -> str:
    """SAME, SKIPPED if the original is at fault or cannot have the opset, or the kind of fault, a colon and its details."""
    try:
        onnx.checker.check_model(model, full_check=True)
        reference = session(model)
        wanted = [reference.run(None, feeds) for feeds in samples]
    except Exception:
        return SKIPPED
    with tempfile.TemporaryDirectory() as folder:
        source, target = f"{folder}/in.onnx", f"{folder}/out.onnx"
        Path(source).write_bytes(model.SerializeToString())
        try:
            arguments = [*command, source, "-o", target, "-q"]
            done = subprocess.run(arguments, capture_output=True, text=True, check=False, timeout=LIMIT_S)
        except subprocess.TimeoutExpired:
            return f"time: not done after {LIMIT_S} s"
        if done.returncode:
            return SKIPPED if "the model from opset" in done.stderr else f"exit {done.returncode}: {done.stderr[:300]!r}"
        result = onnx.load(target)
    has_halves = "--dtype" in command or re.search(r"float16|to: int = 10", onnx.printer.to_text(model))
    try:
        optimized = session(result)
        for feeds, outputs in zip(samples, wanted, strict=True):
            for output, want, got in zip(model.graph.output, outputs, optimized.run(None, feeds), strict=True):
                if wrong := difference(want, got, HALF_TOLERANCE if has_halves else TOLERANCE):
                    shapes = {name: list(data.shape) for name, data in feeds.items()}
                    return f"{wrong} in {output.name} at {shapes}"
        onnx.checker.check_model(result, full_check=True)
    except Exception as error:
        return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"
    return SAME
