#!/usr/bin/env python3
"""Compare `ncnn.Pooling` with the ncnn package on random layers: tuned, on the reference kernel, and optimized."""

import argparse
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import ncnn
import numpy as np

from pooling import ncnn_net

# Each parameter's number in ncnn's files, and the values to draw from.
PARAMETERS = {
    "pooling_type": (0, [0, 1]),
    "kernel_w": (1, [1, 2, 3, 4, 5]),
    "kernel_h": (11, [1, 2, 3, 4, 5]),
    "stride_w": (2, [1, 2, 2, 3]),
    "stride_h": (12, [1, 2, 2, 3]),
    "pad_left": (3, [0, 0, 1, 2]),
    "pad_top": (13, [0, 1, 2]),
    "pad_right": (14, [0, 1, 2]),
    "pad_bottom": (15, [0, 1, 2]),
    "global_pooling": (4, [0] * 9 + [1]),
    "pad_mode": (5, [0, 1, 2, 3]),
    "avgpool_count_include_pad": (6, [0, 1]),
    "adaptive_pooling": (7, [0] * 5 + [1]),
    "out_w": (8, [-233, 1, 2, 3, 5, 7]),
    "out_h": (18, [-233, 1, 2, 3, 5, 7]),
}
# These default to another parameter, and are left out half of the time.
INHERITED = {"kernel_h", "stride_h", "pad_top", "pad_right", "pad_bottom", "out_h"}


def is_defined(layer: dict[str, int], height: int, width: int) -> bool:
    """False where ncnn would pad one axis and crop the other, which it does not check."""
    kernel_w, stride_w = layer["kernel_w"], layer["stride_w"]
    axes = (width, kernel_w, stride_w), (height, layer.get("kernel_h", kernel_w), layer.get("stride_h", stride_w))
    totals = [kernel + (extent - 1) // stride * stride - extent for extent, kernel, stride in axes]
    return layer["pad_mode"] < 2 or not min(totals) < 0 < max(totals)


def from_ncnn(layer: dict[str, int], x: np.ndarray) -> np.ndarray:
    net = ncnn_net(" ".join(f"{PARAMETERS[name][0]}={value}" for name, value in layer.items()), threads=1)
    with net.create_extractor() as extractor:
        extractor.input("in", ncnn.Mat(x).clone())
        return np.array(extractor.extract("out")[1])


def main(rewrite: str, count: int) -> int:
    dice, numbers = random.Random(0), np.random.default_rng(0)
    inputs: dict[str, np.ndarray] = {}
    expected: dict[str, np.ndarray] = {}
    lines: list[str] = []
    while (index := len(lines)) < count:
        names = [name for name in PARAMETERS if name not in INHERITED or dice.random() < 0.5]
        layer = {name: dice.choice(PARAMETERS[name][1]) for name in names}
        shape = dice.choice([3, 4, 8, 16]), dice.randint(5, 12), dice.randint(5, 40)
        if is_defined(layer, *shape[1:]):
            inputs[f"x{index}"] = numbers.standard_normal(shape, dtype=np.float32)
            expected[f"y{index}"] = from_ncnn(layer, inputs[f"x{index}"])
            arguments = ", ".join(f"{name} = {value}" for name, value in layer.items())
            lines.append(f"y{index} = ncnn.Pooling(x{index}, {arguments});")

    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        graph, optimized, given, found = (str(Path(folder, name)) for name in ("a.graph", "b.graph", "x.npz", "y.npz"))
        header = ", ".join(f"{name}: f32{list(x.shape)}" for name, x in inputs.items())
        Path(graph).write_text("\n".join([f"graph g({header}) -> ({', '.join(expected)}) {{", *lines, "}"]))
        np.savez(given, allow_pickle=False, **inputs)
        subprocess.run([rewrite, graph, "-o", optimized, "--quiet"], check=True)
        runs = {"tuned": [graph], "reference": [graph, "--reference"], "optimized": [optimized]}
        for title, options in runs.items():
            subprocess.run([rewrite, "eval", *options, "--inputs", given, "-o", found], check=True)
            with np.load(found) as outputs:
                wrong = [
                    line for line, (name, y) in zip(lines, expected.items(), strict=True) if differ(outputs[name], y)
                ]
            print(f"{title}: {count - len(wrong)} of {count} agree", *wrong[:10], sep="\n")
            failures += len(wrong)
        print(f"{Path(optimized).read_text().count('ncnn.Pooling(')} layers remain after optimization")
    return int(failures > 0)


def differ(ours: np.ndarray, theirs: np.ndarray) -> bool:
    return ours.shape != theirs.shape or not np.allclose(ours, theirs, rtol=1e-6, atol=1e-6, equal_nan=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rewrite", required=True, help="path of the binary")
    parser.add_argument("--count", type=int, default=2000)
    sys.exit(main(**vars(parser.parse_args())))
