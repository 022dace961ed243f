#!/usr/bin/env python3
"""Fill fuzz/corpus from the project's own rules and graphs, and from ONNX's operator cases, which reach each kernel.

usage: seed.py REWRITE
"""

import re
import subprocess
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

ROOT = Path(__file__).resolve().parent.parent
LARGEST_BYTES = 2000


def operator_cases() -> Iterator[bytes]:
    """The small cases, with their inputs as constants so that they fold."""
    warnings.simplefilter("ignore")
    for case in collect_testcases(None):
        graph, inputs = case.model.graph, case.data_sets[0][0]
        if len(graph.node) == 1 and all(isinstance(value, np.ndarray | np.generic) for value in inputs):
            graph.initializer.extend(onnx.numpy_helper.from_array(value, own.name) for own, value in zip(graph.input, inputs))
            del graph.input[:]
            if case.model.ByteSize() <= LARGEST_BYTES:
                yield case.model.SerializeToString()


def main(rewrite: str) -> None:
    folders = rules, text, models = [ROOT / "fuzz/corpus" / name for name in ("rules", "text", "onnx")]
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)

    graphs = [path.read_text() for folder in ("tests", "examples") for path in sorted((ROOT / folder).rglob("*.graph"))]
    packs = [re.sub(r'use "(\w+)\.rules"', r"use std.\1", path.read_text()) for path in sorted(ROOT.glob("examples/*/*.rules"))]
    for path in sorted(ROOT.glob("tests/**/*.cases")):
        for case in re.split(r"^=== .*\n", path.read_text(), flags=re.MULTILINE)[1:]:
            own_rules, _, graph = case.rpartition("\n---\n")
            built_in = ROOT / "rules" / f"{path.stem}.rules"
            if path.stem == "mistakes" or own_rules:
                packs.append(case)
            elif built_in.exists():
                # Without its comments, a built-in file is read as a user's own.
                source = re.sub(r"\s*//.*", "", built_in.read_text())
                packs.append(re.sub(r'use "(\w+)\.rules"', r"use std.\1", source) + "\n---\n" + graph)
            if path.stem != "mistakes":
                graphs.append(graph)

    for number, pack in enumerate(packs):
        (rules / str(number)).write_text(pack)
    for number, graph in enumerate(graphs):
        (source := text / f"{number}.graph").write_text(graph)
        subprocess.run([rewrite, "convert", source, "-o", models / f"{number}.onnx"], capture_output=True, check=False)
    for number, model in enumerate(operator_cases()):
        (source := models / f"operator-{number}.onnx").write_bytes(model)
        subprocess.run([rewrite, "convert", source, "-o", text / f"operator-{number}.graph"], capture_output=True, check=False)
    for weights in text.glob("*.safetensors"):
        weights.unlink()


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
