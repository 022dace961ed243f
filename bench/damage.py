#!/usr/bin/env python3
"""Optimize truncated and damaged copies of a model, each onto an output that already exists.

usage: damage.py REWRITE MODEL.onnx [COPIES]      1,000 copies by default
Each run must exit 0 or 2 within 10 seconds, a truncated copy must exit 2, and a refusal must leave the output as it was.
A fifth of the copies are cut at random, besides one at each boundary between the model's own fields. The others have up
to four bytes changed, outside the weights, where a change would alter only a number.
"""

import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import onnx
from google.protobuf import empty_pb2, unknown_fields

LIMIT_S = 10
OLD_OUTPUT = b"the old output"


def boundaries(model: bytes) -> Iterator[int]:
    """The offset at which each field of the outermost message starts. Its fields are integers or have a length."""

    def varint(value: int) -> int:
        return max(1, -(-value.bit_length() // 7))

    offset = 0
    for field in unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(model)):
        yield offset
        data = field.data
        offset += varint(field.field_number << 3) + (varint(data) if isinstance(data, int) else varint(len(data)) + len(data))


def structure(model: bytes) -> list[int]:
    """The offsets of the bytes that are no part of a large weight."""
    graph = onnx.load_from_string(model).graph
    tensors = [attribute.t for node in graph.node for attribute in node.attribute] + list(graph.initializer)
    is_structure = bytearray(b"\1" * len(model))
    for tensor in tensors:
        data = tensor.raw_data or onnx.TensorProto(float_data=tensor.float_data).SerializeToString()
        if len(data) > 64 and (start := model.find(data)) >= 0:
            is_structure[start : start + len(data)] = bytes(len(data))
    return [offset for offset, flag in enumerate(is_structure) if flag]


def copies(model: bytes) -> Iterator[tuple[str, bytes]]:
    dice, places = random.Random(0), structure(model)
    for length in boundaries(model):
        yield f"cut between fields at {length}", model[:length]
    while True:
        if dice.random() < 0.2:
            length = dice.choice(places) if dice.random() < 0.5 else dice.randrange(len(model))
            yield f"cut at {length}", model[:length]
            continue
        copy, changed = bytearray(model), dice.sample(places, dice.choice([1, 1, 2, 4]))
        for place in changed:
            copy[place] ^= dice.choice([1 << dice.randrange(8), dice.randrange(1, 256)])
        yield f"changed {[(place, copy[place]) for place in changed]}", bytes(copy)


def outcome(rewrite: str, folder: Path, copy: bytes, is_cut: bool) -> str:
    (source := folder / "in.onnx").write_bytes(copy)
    (result := folder / "out.onnx").write_bytes(OLD_OUTPUT)
    try:
        done = subprocess.run([rewrite, source, "-o", result], capture_output=True, timeout=LIMIT_S, check=False)
    except subprocess.TimeoutExpired:
        return "failed: too slow"
    if done.returncode == 0:
        return "failed: accepted" if is_cut else "optimized"
    if done.returncode != 2:
        return f"failed: exit {done.returncode}, {done.stderr[:200]!r}"
    is_intact = result.read_bytes() == OLD_OUTPUT and set(folder.iterdir()) == {source, result}
    return "refused" if is_intact else "failed: the folder changed"


def main(rewrite: str, model: str, count: str = "1000") -> int:
    counts: Counter[str] = Counter()
    slowest = 0.0
    with tempfile.TemporaryDirectory() as folder:
        for label, copy in islice(copies(Path(model).read_bytes()), int(count)):
            start, is_cut = time.perf_counter(), label.startswith("cut")
            verdict = outcome(rewrite, Path(folder), copy, is_cut)
            slowest = max(slowest, time.perf_counter() - start)
            counts.update([verdict.split(":")[0], *["cut"] * is_cut])
            if verdict.startswith("failed"):
                print(f"{label}: {verdict}", flush=True)
    print(f"{counts['optimized']} optimized, {counts['refused']} refused, {counts['failed']} failed; "
          f"{counts['cut']} were truncated; slowest {slowest:.2f} s")
    return int(counts["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else __doc__)
