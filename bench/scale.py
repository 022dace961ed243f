#!/usr/bin/env python3
"""How time and memory grow from 5,000 to 50,000 operators, on four awkward graph shapes.

usage: scale.py TOOL      TOOL is the path of `rewrite` or a peer's name
Exits 1 if a run fails or leaves more operators than the shape's known result.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import onnx
from onnx import helper

import optimizers
import oracle

Nodes = list[onnx.NodeProto]
TO_NHWC, TO_NCHW = [0, 2, 3, 1], [0, 3, 1, 2]


def add(nodes: Nodes, op: str, *inputs: str, **attributes: Any) -> str:
    nodes.append(helper.make_node(op, inputs, [f"v{len(nodes)}"], **attributes))
    return nodes[-1].output[0]


def residual(nodes: Nodes, size: int) -> int:
    """Residual blocks, each with a transpose pair that cancels. Each builder returns the operators to be left."""
    x = "x"
    for _ in range(size // 5):
        branch = add(nodes, "Transpose", add(nodes, "Tanh", add(nodes, "Transpose", x, perm=TO_NHWC)), perm=TO_NCHW)
        x = add(nodes, "Cos", add(nodes, "Sub", x, branch))
    return size // 5 * 3


def long_run(nodes: Nodes, size: int) -> int:
    """Transpose pairs 200 elementwise operators apart."""
    x = "x"
    for _ in range(size // 200):
        x = add(nodes, "Transpose", x, perm=TO_NHWC)
        for step in range(198):
            x = add(nodes, "Sin" if step % 2 else "Cos", x)
        x = add(nodes, "Transpose", x, perm=TO_NCHW)
    return size // 200 * 198


def wide_concat(nodes: Nodes, size: int) -> int:
    """One concat of equally transposed operands that all read the same input."""
    parts = [add(nodes, "Transpose", add(nodes, "Elu", "x", alpha=1 + i / size), perm=TO_NHWC) for i in range(size // 2)]
    add(nodes, "Concat", *parts, axis=3)
    return size // 2 + 2


def transposes(nodes: Nodes, size: int) -> int:
    """One unbroken chain of transposes."""
    x = "x"
    for _ in range(size):
        x = add(nodes, "Transpose", x, perm=TO_NHWC)
    return 1


def main(tool: str) -> int:
    failed, slowest, growth = 0, 0.0, 0.0
    for shape in (residual, long_run, wide_concat, transposes):
        seconds = []
        for size in (5_000, 50_000):
            nodes: Nodes = []
            expected = shape(nodes, size)
            x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 4, 5, 6])
            y = helper.make_tensor_value_info(nodes[-1].output[0], onnx.TensorProto.FLOAT, [None] * 4)
            graph = helper.make_graph(nodes, shape.__name__, [x], [y])
            with tempfile.TemporaryDirectory() as folder:
                source, result = Path(folder, "in.onnx"), Path(folder, "out.onnx")
                onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), source)
                run = optimizers.run(tool, source, result)
                left = None if run.error else len(oracle.operators(result))
            failed += left is None or left > expected
            seconds.append(run.seconds)
            print(f"{shape.__name__} {size}: {run.seconds:.2f} s, {run.peak_mb:.0f} MB, "
                  f"{run.error or left} operators left (known: {expected})", flush=True)
        slowest, growth = max(slowest, seconds[1]), max(growth, seconds[1] / seconds[0])
    print(f"slowest {slowest:.2f} s, worst growth {growth:.1f}, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
