#!/usr/bin/env python3
"""Write src/ops/signatures.tsv from the schemas in the `onnx` package.

Each line is one version of one operator, oldest first, with these fields:

    name, first opset, fewest results, most results, operands, attributes, results, types

An operand is `name:parameter`, an attribute `name:kind[:default]`, and a result is just its type
parameter. A name ends in `?` if optional and `*` if variadic. A type is `parameter:mask`, where bit N
of the hexadecimal mask allows tensors of ONNX's element type N, and bit 0 values that are not tensors.
A line with only the first two fields withdraws the operator from that opset on.
"""

from collections import defaultdict
from pathlib import Path

from onnx import AttributeProto, TensorProto, defs, helper

OLDEST_OPSET = 7
TABLE = Path(__file__).parent.parent / "src/ops/signatures.tsv"
DTYPE_ATTRIBUTES = {"to", "dtype", "output_dtype", "output_datatype"}
ARITY_MARKS = ["", "?", "*"]  # single, optional, variadic
CODES = {f"tensor({name.lower()})": code for name, code in TensorProto.DataType.items()}


def parameter(formal: defs.OpSchema.FormalParameter) -> str:
    """The type parameter, or `-` for a variadic whose members may differ."""
    return str(formal.type_str).removeprefix("tensor(").removesuffix(")") if formal.is_homogeneous else "-"


def spell(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(spell, value))
    if isinstance(value, float):
        return f"{value:.9g}"
    return value.decode() if isinstance(value, bytes) else str(value)


def attribute(formal: defs.OpSchema.Attribute) -> str:
    kind = AttributeProto.AttributeType.Name(int(formal.type)).lower()
    if kind == "int" and formal.name in DTYPE_ATTRIBUTES:
        kind = "type"
    text = f"{formal.name}{'' if formal.required else '?'}:{kind}"
    if formal.default_value.type:
        text += ":" + spell(helper.get_attribute_value(formal.default_value))
    return text


def line(schema: defs.OpSchema) -> str:
    masks: dict[str, int] = defaultdict(int)
    for formal in [*schema.inputs, *schema.outputs]:
        masks[parameter(formal)] |= sum({1 << CODES.get(allowed, 0) for allowed in formal.types})
    fields = [
        [schema.name],
        [str(schema.since_version)],
        [str(schema.min_output)],
        [str(schema.max_output)],
        [f"{formal.name}{ARITY_MARKS[int(formal.option)]}:{parameter(formal)}" for formal in schema.inputs],
        [attribute(formal) for _, formal in sorted(schema.attributes.items())],
        [parameter(formal) for formal in schema.outputs],
        [f"{name}:{mask:x}" for name, mask in masks.items()],
    ]
    return "\t".join(" ".join(field) for field in fields)


def main() -> None:
    versions = defaultdict(list)
    for schema in sorted(defs.get_all_schemas_with_history(), key=lambda s: (s.name, s.since_version)):
        if not schema.domain:
            if schema.since_version <= OLDEST_OPSET:
                versions[schema.name] = [schema]
            else:
                versions[schema.name].append(schema)
    lines = [
        f"{schema.name}\t{schema.since_version}" if schema.deprecated else line(schema)
        for history in versions.values()
        for schema in history
    ]
    TABLE.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
