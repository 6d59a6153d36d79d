"""Prints src/edit/signatures.inc, from the schemas of the installed onnx package."""

from collections.abc import Iterator

from onnx import TensorProto, defs

HEADER = "// The operands and attributes that the ONNX standard gives each op. Made by scripts/list_signatures.py."
KINDS = {
    "INT": "i",
    "FLOAT": "f",
    "STRING": "s",
    "TENSOR": "t",
    "GRAPH": "g",
    "INTS": "I",
    "FLOATS": "F",
    "STRINGS": "S",
}
LAST_TYPE = TensorProto.BFLOAT16  # Planish has none of the later ones.
MANY = 999


def type_mask(operand: defs.OpSchema.FormalParameter) -> int:
    names = {f"tensor({name.lower()})": code for name, code in TensorProto.DataType.items() if code <= LAST_TYPE}
    return sum(1 << names[name] for name in operand.types if name in names)


def signature(schema: defs.OpSchema) -> str:
    if schema.deprecated:
        return "kWithdrawn"
    counts = [min(count, MANY) for count in (schema.min_input, schema.max_input, schema.min_output, schema.max_output)]
    attributes = " ".join(
        f"{name}:{KINDS.get(str(x.type).removeprefix('AttrType.'), '?')}{'!' * x.required}"
        for name, x in sorted(schema.attributes.items())
    )
    masks = ", ".join(hex(type_mask(operand)) for operand in schema.inputs)
    return f'{", ".join(map(str, counts))}, "{attributes}", {{{masks}}}'


def lines() -> Iterator[str]:
    yield HEADER
    last = None
    for schema in sorted(defs.get_all_schemas_with_history(), key=lambda x: (x.name, x.since_version)):
        if not schema.domain and last != (now := (schema.name, signature(schema))):
            yield f'{{"{schema.name}", {schema.since_version}, {now[1]}}},'
            last = now


if __name__ == "__main__":
    print(*lines(), sep="\n")
