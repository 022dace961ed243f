#!/usr/bin/env python3
"""Time pooling layers from real networks in microseconds: ncnn (packed by 8), ONNX Runtime and `rewrite` (planar).

The peers' times include a call from Python, a few microseconds.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import ncnn
import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper


class Layer(NamedTuple):
    """A pool over square planes. A kernel of 0 is global, and an average counts its pads."""

    channels: int
    size: int
    is_average: bool
    kernel: int = 0
    stride: int = 1
    pad: int = 0


LAYERS = {
    "max 2x2 s2": Layer(64, 112, is_average=False, kernel=2, stride=2),
    "max 3x3 s2 p1": Layer(64, 112, is_average=False, kernel=3, stride=2, pad=1),
    "max 5x5 s1 p2": Layer(256, 20, is_average=False, kernel=5, pad=2),
    "avg 3x3 s1 p1": Layer(288, 35, is_average=True, kernel=3, pad=1),
    "avg 2x2 s2": Layer(128, 56, is_average=True, kernel=2, stride=2),
    "global avg 7": Layer(2048, 7, is_average=True),
    "global avg 56": Layer(256, 56, is_average=True),
    "global max 56": Layer(256, 56, is_average=False),
}
FUSED = b"target cpu; graph pair(x: f32[1, 256, 56, 56]) -> (mean, peak) { mean, peak = fused.GlobalAvgMaxPool(x); }"


def microseconds(call: Callable[[], object]) -> float:
    samples = []
    for _ in range(300):
        start = time.perf_counter()
        call()
        samples.append(time.perf_counter() - start)
    return 1e6 * statistics.median(samples)


def ncnn_net(parameters: str, threads: int) -> ncnn.Net:
    """A network from `in` to `out` of one pooling layer."""
    net = ncnn.Net()
    net.opt.num_threads, net.opt.use_vulkan_compute = threads, False
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "p").write_text(f"7767517\n2 2\nInput in 0 1 in\nPooling p 1 1 in out {parameters}\n")
        Path(folder, "w").touch()
        net.load_param(f"{folder}/p")
        net.load_model(f"{folder}/w")
    return net


def time_ncnn(x: np.ndarray, layer: Layer, threads: int) -> float:
    window = f"1={layer.kernel} 2={layer.stride} 3={layer.pad} 5=1 6=1" if layer.kernel else "4=1"
    net = ncnn_net(f"0={int(layer.is_average)} {window}", threads)
    packed = ncnn.convert_packing(ncnn.Mat(x).clone(), 8, net.opt)

    def call() -> None:
        extractor = net.create_extractor()
        extractor.input("in", packed)
        extractor.extract("out", 1)  # 1 leaves the result packed

    return microseconds(call)


def onnx_model(layer: Layer) -> bytes:
    operator = ("" if layer.kernel else "Global") + ("AveragePool" if layer.is_average else "MaxPool")
    node = helper.make_node(operator, ["x"], ["y"])
    if layer.kernel:
        window = {"kernel_shape": [layer.kernel] * 2, "strides": [layer.stride] * 2, "pads": [layer.pad] * 4}
        node.attribute.extend(helper.make_attribute(name, value) for name, value in window.items())
        if layer.is_average:
            node.attribute.append(helper.make_attribute("count_include_pad", 1))
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, layer.channels, layer.size, layer.size])
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)
    graph = helper.make_graph([node], "g", [x], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return bytes(model.SerializeToString())


def time_runtime(x: np.ndarray, model: bytes, threads: int) -> float:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return microseconds(lambda: session.run(None, {"x": x[None]}))


def time_rewrite(rewrite: str, name: str, graph: bytes, threads: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        source, report = Path(folder, name), Path(folder, "report.json")
        source.write_bytes(graph)
        command = [rewrite, "eval", str(source), "--profile", "--threads", str(threads), "--report", str(report)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return float(json.loads(report.read_text())["microseconds"])


def main(rewrite: str, threads: int) -> None:
    print("| Layer | Input | ncnn | ONNX Runtime | One read | `rewrite` | Ratio |\n|" + "---|" * 7)
    best, ratios = {}, []
    for name, layer in LAYERS.items():
        x = np.random.default_rng(0).standard_normal((layer.channels, layer.size, layer.size), dtype=np.float32)
        model = onnx_model(layer)
        peers = time_ncnn(x, layer, threads), time_runtime(x, model, threads)
        ours = time_rewrite(rewrite, "pool.onnx", model, threads)
        best[name] = min(peers)
        ratios.append(ours / best[name])
        times = " | ".join(f"{figure:.0f}" for figure in (*peers, microseconds(x.max), ours))
        print(f"| {name} | {'x'.join(map(str, x.shape))} | {times} | {ratios[-1]:.2f} |")
    fused = time_rewrite(rewrite, "pair.graph", FUSED, threads)
    share = fused / (best["global avg 56"] + best["global max 56"])
    mean = statistics.geometric_mean(ratios)
    print(f"\npooling: geomean {mean:.3f}, worst {max(ratios):.3f}, fused pair {share:.3f} ({fused:.0f} microseconds)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rewrite", required=True, help="path of the binary")
    parser.add_argument("--threads", type=int, default=1)
    main(**vars(parser.parse_args()))
