#!/usr/bin/env python3
"""Write src/ops/runtime_kernels.tsv from the kernel registry of ONNX Runtime's processor back end.

Each line holds an operator, the opset from which the line counts, and then one field for each kernel. A kernel lists
`parameter:mask` for the type parameters that it constrains, where bit N of the hexadecimal mask allows tensors of ONNX's
element type N. A line without kernels says that there is none. A last field `function` says that the operator has a body,
which the runtime tries for other types.
"""

import os
from collections import defaultdict
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from onnx import TensorProto, defs
from onnxruntime.capi._pybind_state import get_all_opkernel_def
from signatures import CODES, OLDEST_OPSET

TABLE = Path(__file__).parent.parent / "src/ops/runtime_kernels.tsv"
FLOAT, HALF = 1 << TensorProto.FLOAT, 1 << TensorProto.FLOAT16

Kernel = dict[str, int]


def mask(types: list[str]) -> int:
    """The runtime runs a float kernel on halves, between two casts."""
    bits = sum({1 << CODES[name] for name in types if name in CODES})
    return bits | HALF if bits & FLOAT else bits


def has_body(schema: defs.OpSchema) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)


def expanded(schema: defs.OpSchema) -> list[Kernel]:
    """An operator without kernels runs as its function body, whose operators are sure to take floats only."""
    if not has_body(schema):
        return []
    floats = (constraint for constraint in schema.type_constraints if "tensor(float)" in constraint.allowed_type_strs)
    return [{constraint.type_param_str: FLOAT | HALF for constraint in floats}]


def merged(kernels: list[Kernel]) -> list[Kernel]:
    """Kernels that differ in their first parameter alone are one."""
    groups: dict[tuple[str, tuple[tuple[str, int], ...]], int] = defaultdict(int)
    for kernel in filter(None, kernels):
        (name, bits), *others = sorted(kernel.items())
        groups[name, tuple(others)] |= bits
    return [{name: bits, **dict(others)} for (name, others), bits in sorted(groups.items())] or kernels[:1]


def main() -> None:
    registry = defaultdict(list)
    for kernel in get_all_opkernel_def():
        if kernel.provider == "CPUExecutionProvider" and not kernel.domain:
            registry[kernel.op_name].append(kernel)
    newest = max(kernel.version_range[0] for kernels in registry.values() for kernel in kernels)

    lines: dict[str, list[tuple[int, list[str]]]] = defaultdict(list)
    for schema in sorted(defs.get_all_schemas_with_history(), key=lambda s: (s.name, s.since_version)):
        history, since = lines[schema.name], schema.since_version
        # An opset that the runtime does not know yet is taken to keep the kernels of the one before.
        if schema.domain or schema.deprecated or (since > newest and history):
            continue
        own = (kernel for kernel in registry[schema.name] if kernel.version_range[0] <= since <= kernel.version_range[1])
        kernels = [{name: mask(types) for name, types in kernel.type_constraints.items()} for kernel in own]
        fields = [" ".join(f"{name}:{bits:x}" for name, bits in kernel.items()) or "-" for kernel in merged(kernels or expanded(schema))]
        fields += ["function"] * has_body(schema)
        if since <= OLDEST_OPSET:
            history.clear()
        if not history or history[-1][1] != fields:
            history.append((since, fields))
    rows = ([name, str(since), *fields] for name, history in lines.items() for since, fields in history)
    TABLE.write_text("".join("\t".join(row) + "\n" for row in rows))


if __name__ == "__main__":
    main()
