"""Columns that hold tensors: as Arrow's type for them, or inside bytes."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from sparktfrecord.arguments import choice, count
from sparktfrecord.errors import ArgumentError
from sparktfrecord.schema.types import is_list, permutation_of

# The shape of one row. Only leading sizes can be None, which stands for any length.
Shape = tuple[int | None, ...]

RAW, TENSOR, IMAGE = "raw", "tensor", "image"
DTYPES = (
    *("bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"),
    *("float16", "bfloat16", "float32", "float64"),
)


@dataclass(frozen=True)
class Decoding:
    """How bytes become numbers."""

    form: str
    # For a serialized tensor, this is None until a value has been seen.
    dtype: str | None = None
    is_zlib: bool = False
    # Whether an image of another size is resized, and not refused.
    resizes: bool = False

    @property
    def type(self) -> pa.DataType:
        """The type of the decoded numbers. Arrow has no bfloat16, and packs booleans as bits."""
        return pa.type_for_alias(
            {"bfloat16": "float32", "bool": "uint8"}.get(str(self.dtype), self.dtype)
        )

    def __str__(self) -> str:
        kind = {RAW: f"raw {self.dtype}", TENSOR: "a serialized tensor", IMAGE: "an image"}
        return kind[self.form]


def decoding_named(name: Any) -> Decoding | None:
    """Take a value of `decode`."""
    aliases = {
        "half": "float16",
        "float": "float32",
        "double": "float64",
        "jpeg": IMAGE,
        "png": IMAGE,
    }
    # NumPy's and TensorFlow's own dtypes have their names.
    name = getattr(name, "name", None) or getattr(name, "__name__", name)
    name = choice(
        "decode", "none" if name is False else name, (IMAGE, TENSOR, *DTYPES, "none"), aliases
    )
    if name in (IMAGE, TENSOR):
        return Decoding(name, "uint8" if name == IMAGE else None)
    return None if name == "none" else Decoding(RAW, name)


def checked_shape(name: str, given: Any) -> Shape:
    """Take a value of `shapes`."""
    sizes = list(given) if hasattr(given, "__iter__") and not isinstance(given, str) else [given]
    if not sizes:
        raise ArgumentError(f'`shapes` gives "{name}" no size. Give it one, or leave it out.')
    argument = f'shapes["{name}"], after its first size,'
    inner = [count(argument, size) for size in sizes[1:]]
    return (None if sizes[0] in (None, -1) else count(argument, sizes[0]), *inner)


def tensor_shape(data_type: pa.DataType) -> tuple[Shape, pa.DataType]:
    """Return the shape of tensors, which may lie in lists, and the type of the innermost items."""
    sizes: list[int | None] = []
    while is_list(data_type):
        sizes.append(data_type.list_size if pa.types.is_fixed_size_list(data_type) else None)
        data_type = data_type.value_type
    if not isinstance(data_type, pa.FixedShapeTensorType):
        return (), data_type
    order = permutation_of(data_type) or range(len(data_type.shape))
    shape = (*sizes, *(data_type.shape[axis] for axis in order))
    is_plain = (
        None not in shape[1:] and 0 not in shape and not pa.types.is_nested(data_type.value_type)
    )
    return shape if is_plain else (), data_type.value_type
