#!/usr/bin/env python3
"""Optimize models with 3 GiB of external data into another folder, and measure the resident memory.

usage: large.py REWRITE [NAME...]      needs 10 GiB in the folder for temporary files, and 12 GiB of memory for the check
Exits 1 if a result differs in ONNX Runtime, keeps operators that should go, or took 512 MB.
"""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

import optimizers
import oracle

TOTAL_BYTES = 3 << 30
MOST_MB = 512


@dataclass
class Kind:
    width: int
    folds: bool = False  # each weight is transposed and scaled, so that all are written anew
    file_each: bool = False  # as `torch.onnx.export` writes models of this size
    repeats: bool = False  # the weights are equal, which only reading all of them shows


KINDS = {
    "kept": Kind(4096),
    "folded": Kind(4096, folds=True),
    "folded-file-each": Kind(1024, folds=True, file_each=True),
    "kept-file-each": Kind(1024, file_each=True),
    "repeated": Kind(4096, repeats=True),
}


def store(folder: Path, location: str, name: str, values: np.ndarray) -> onnx.TensorProto:
    tensor = onnx.TensorProto(name=name, dims=values.shape, data_type=onnx.TensorProto.FLOAT)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    with open(folder / location, "ab") as file:
        for key, value in {"location": location, "offset": file.tell(), "length": values.nbytes}.items():
            tensor.external_data.add(key=key, value=str(value))
        file.write(values.data)
    return tensor


def write(path: Path, kind: Kind) -> int:
    """Writes residual layers, each with two operators that can go. Returns the operators to be left."""
    layers = TOTAL_BYTES // (4 * kind.width**2)
    base = np.random.default_rng(0).standard_normal((kind.width, kind.width), np.float32) / np.float32(kind.width)
    nodes: list[onnx.NodeProto] = []
    weights = [helper.make_tensor("gain", onnx.TensorProto.FLOAT, [], [1.5])]

    def add(op: str, *inputs: str) -> str:
        nodes.append(helper.make_node(op, inputs, [f"v{len(nodes)}"]))
        return nodes[-1].output[0]

    x = "x"
    for layer in range(layers):
        w = f"w{layer}"
        weights.append(store(path.parent, w if kind.file_each else "weights", w, np.roll(base, 0 if kind.repeats else layer)))
        if kind.folds:
            product = add("Mul", add("MatMul", x, add("Transpose", w)), "gain")
        else:
            product = add("Transpose", add("Transpose", add("MatMul", x, w)))
        x = add("Sub", x, add("Tanh", product))
    source, result = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 2, kind.width]) for name in ("x", x))
    graph = helper.make_graph(nodes, "large", [source], [result], weights)
    path.write_bytes(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString())
    return 3 * layers


def main(rewrite: str, names: list[str]) -> int:
    failed = 0
    for name in names or KINDS:
        with tempfile.TemporaryDirectory() as old, tempfile.TemporaryDirectory() as new:
            source, result = Path(old, "in.onnx"), Path(new, "out.onnx")
            expected = write(source, KINDS[name])
            run = optimizers.run(rewrite, source, result)
            feeds = {"x": np.random.default_rng(1).standard_normal((1, 2, KINDS[name].width), np.float32)}
            fault = run.error or oracle.fault(source, result, [feeds], 1e-4, scaled=True)
            left = 0 if fault else len(oracle.operators(result))
        failed += bool(fault) or left > expected or run.peak_mb >= MOST_MB
        print(f"{name}: {run.seconds:.1f} s, {run.peak_mb:.0f} MB, {fault or 'correct'}, {left} operators (known: {expected})",
              flush=True)
    print(f"{failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]) if len(sys.argv) > 1 and set(sys.argv[2:]) <= set(KINDS) else __doc__)
