#!/usr/bin/env python3
"""Lower models to the two back ends in targets/, and check in ONNX Runtime that the results are legal and right.

usage: lowering.py REWRITE edge CORPUS [NAME=TRANSPOSES...]   real models at their samples' shapes, with few Transposes left
       lowering.py REWRITE core                               ONNX's own cases of the composite operators
"""

import re
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

import conformance
import judge
import oracle

TARGETS = Path(__file__).parent / "targets"
# One Transpose for the image that comes in, and those that the model itself needs, such as for its heads.
TRANSPOSES = {"resnet18-bn": 1, "cbam-resnet18": 1, "densenet121": 1, "inception-v3": 1, "ppocr-cls": 1, "ppocr-det": 1,
              "shufflenet-v2": 2, "shufflenet-qdq": 2, "vit-tiny": 49, "minilm": 24}
COMPOSITES = {
    "Attention", "BatchNormalization", "CastLike", "Celu", "Clip", "DepthToSpace", "Elu", "Flatten", "Gelu", "Gemm",
    "GlobalAveragePool", "GlobalMaxPool", "GreaterOrEqual", "GroupNormalization", "HardSigmoid", "HardSwish",
    "InstanceNormalization", "LayerNormalization", "LeakyRelu", "LessOrEqual", "LogSoftmax", "LpNormalization", "Mean",
    "MeanVarianceNormalization", "Mish", "Neg", "PRelu", "Reciprocal", "ReduceL1", "ReduceL2", "ReduceLogSum",
    "ReduceLogSumExp", "ReduceMean", "ReduceSumSquare", "Relu", "RMSNormalization", "RotaryEmbedding", "Selu", "Shrink", "Sign",
    "Softmax", "Softplus", "Softsign", "SpaceToDepth", "Split", "Squeeze", "Sum", "Swish", "ThresholdedRelu", "Tile", "Trilu",
    "Unsqueeze", "Xor",
}


def lower(rewrite: str, target: str, source: Path, result: Path, *options: str) -> str | None:
    pack = TARGETS / f"{target}.rules"
    command: list[str | Path] = [rewrite, "--rules", pack, "--target", target, *options, source, "-o", result]
    done = subprocess.run(command, capture_output=True, check=False, text=True)
    if done.returncode:
        return f"exit {done.returncode}: " + " ".join(done.stderr.split())[:160]
    allowed = set(re.findall(r"[\w.]+", re.findall(r"^ *only ([^;]*);", pack.read_text(), re.MULTILINE)[0]))
    used = {f"{node.domain}.{node.op_type}".lstrip(".") for node in oracle.nodes(onnx.load(result).graph)}
    return f"it has {sorted(used - allowed)}" if used - allowed else None


def edge_fault(rewrite: str, model: Path, most: int, result: Path) -> str | None:
    feeds = dict(np.load(model.with_suffix(".npz")))
    shapes = [f"--input-shape={name}={','.join(map(str, value.shape))}" for name, value in feeds.items()]
    tolerance = judge.QUANTIZED_TOLERANCE if "qdq" in model.stem else judge.TOLERANCE
    if wrong := lower(rewrite, "edge", model, result, *shapes) or oracle.fault(model, result, [feeds], tolerance, scaled=True):
        return wrong
    graph = onnx.shape_inference.infer_shapes(onnx.load(result)).graph
    computed = {name for node in oracle.nodes(graph) for name in node.output}
    if any(len(value.type.tensor_type.shape.dim) > 4 for value in graph.value_info if value.name in computed):
        return "it computes a tensor above rank 4"
    left = sum(node.op_type == "Transpose" for node in graph.node)
    return f"{left} Transposes, where {most} would do" if left > most else None


def edge(rewrite: str, corpus: str, *limits: str) -> int:
    models = {name: int(most) for name, most in (limit.split("=") for limit in limits)} or TRANSPOSES
    with tempfile.TemporaryDirectory() as folder:
        faults = [f"{name}: {fault}" for name, most in models.items()
                  if (fault := edge_fault(rewrite, Path(corpus, f"{name}.onnx"), most, Path(folder, "out.onnx")))]
    print(*faults, f"{len(models) - len(faults)} passed, {len(faults)} failed", sep="\n")
    return int(bool(faults))


def core(rewrite: str) -> int:
    """Integer operands after the first, such as axes, become constants. A case may be refused, but never be wrong."""
    warnings.simplefilter("ignore")
    counts, refused = Counter[str](), Counter[str]()
    for case in collect_testcases(None):
        (inputs, outputs), graph = case.data_sets[0], case.model.graph
        if len(graph.node) != 1 or graph.node[0].op_type not in COMPOSITES or "training" in case.name:
            continue
        if not all(map(conformance.plain, [*inputs, *outputs])):
            continue
        feeds = {value.name: np.asarray(data) for value, data in zip(graph.input, inputs)}
        want = {value.name: np.asarray(data) for value, data in zip(graph.output, outputs)}
        for value in [value for value in graph.input[1:] if feeds[value.name].dtype == np.int64]:
            graph.initializer.append(onnx.numpy_helper.from_array(feeds.pop(value.name), value.name))
            graph.input.remove(value)
        case.model.ir_version = max(case.model.ir_version, 4)
        with tempfile.TemporaryDirectory() as folder:
            onnx.save(case.model, source := Path(folder, "in.onnx"))
            if conformance.runtime(source, feeds, want):
                continue
            wrong = lower(rewrite, "core", source, result := Path(folder, "out.onnx")) or conformance.runtime(result, feeds, want)
        verdict = "passed" if not wrong else "refused" if wrong.startswith("exit 2") else "failed"
        counts[verdict] += 1
        refused[graph.node[0].op_type] += verdict == "refused"
        if verdict == "failed":
            print(f"{case.name}: {wrong}", flush=True)
    print(f"refused: {dict(+refused)}\n{counts['passed']} passed, {counts['failed']} failed, {counts['refused']} refused")
    return int(counts["failed"] > 0 or counts["refused"] > 0.1 * counts.total())


if __name__ == "__main__":
    match sys.argv[1:]:
        case [binary, "core"]:
            sys.exit(core(binary))
        case [binary, "edge", models, *counts]:
            sys.exit(edge(binary, models, *counts))
    sys.exit(__doc__)
