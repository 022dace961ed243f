"""Reducing a graph that fails to the fewest nodes and outputs that fail in the same way."""

from collections.abc import Iterator
from typing import NamedTuple

import onnx
import onnx.printer
from onnx import helper, numpy_helper

from draft import Draft, Value, reads
from verdict import judge

WIDEST_LINE = 420


class Part(NamedTuple):
    nodes: list[onnx.NodeProto]
    outputs: list[Value]

    def size(self) -> tuple[int, int]:
        return len(self.nodes), len(self.outputs)

    def pruned(self) -> "Part":
        """Without the nodes that no output needs."""
        live, kept = {v.name for v in self.outputs}, []
        for node in reversed(self.nodes):
            if live & set(node.output):
                kept.append(node)
                live |= reads([node])
        return Part(kept[::-1], self.outputs)


def reductions(draft: Draft, part: Part) -> Iterator[Part]:
    """One value as the only output, one output less, or one node less. What that node made becomes an input."""
    nodes, outputs = part
    yield from (Part(nodes, [draft.values[name]]) for node in nodes for name in node.output)
    yield from (Part(nodes, [v for v in outputs if v is not gone]) for gone in outputs if len(outputs) > 1)
    inner = [node for node in nodes if not any(v.name in node.output for v in outputs)]
    yield from (Part([node for node in nodes if node is not gone], outputs) for gone in inner)


def shrink(command: list[str], draft: Draft, outputs: list[Value]) -> str:
    """The verdict on the smallest part that was found, and that part as ONNX text."""

    def kind(part: Part) -> str:
        return judge(command, *draft.finish(*part)).partition(":")[0]

    def smaller(whole: Part) -> Part | None:
        parts = (part.pruned() for part in reductions(draft, whole))
        return next((part for part in parts if part.size() < whole.size() and kind(part) == fault), None)

    least = Part(draft.nodes, outputs)
    fault = kind(least)
    while part := smaller(least):
        least = part
    model, samples = draft.finish(*least)
    verdict = judge(command, model, samples)
    # The printer shows no raw data.
    for tensor in model.graph.initializer:
        data = numpy_helper.to_array(tensor)
        tensor.CopyFrom(helper.make_tensor(tensor.name, tensor.data_type, data.shape, data.flatten()))
    return "\n".join([verdict, *(line[:WIDEST_LINE] for line in onnx.printer.to_text(model).splitlines())])
