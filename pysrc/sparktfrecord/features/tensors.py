"""The parts of a plan: what one column becomes, and what several become side by side."""

import math
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from sparktfrecord.errors import DataLossError
from sparktfrecord.features.levels import Levels
from sparktfrecord.features.options import RAGGED
from sparktfrecord.features.vocabulary import Vocabulary
from sparktfrecord.schema.layout import Column, Feature, Kind
from sparktfrecord.schema.tensors import DTYPES, Decoding, Shape
from sparktfrecord.schema.types import is_wide_number

TYPE_NAMES = {pa.binary(): "string"} | {
    pa.type_for_alias(name): name for name in DTYPES if name not in ("bool", "bfloat16")
}


@dataclass(frozen=True)
class Spec:
    """A tensor as a model gets it."""

    name: str
    type: pa.DataType
    # The shape of one row.
    shape: Shape
    # Whether the sizes that are None are the same throughout a batch.
    is_padded: bool = False
    sparse_size: int | None = None

    @property
    def ragged_rank(self) -> int:
        """Count the sizes up to the last one that varies. Each of those has its row splits."""
        return max((at + 1 for at, size in enumerate(self.shape) if size is None), default=0)

    @property
    def inner_shape(self) -> list[int]:
        return [size or 0 for size in self.shape[self.ragged_rank :]]

    @property
    def has_bytes(self) -> bool:
        return bool(self.type == pa.binary())


@dataclass(frozen=True)
class Scaling:
    """One mean and one standard deviation, or one for each place in an array's last dimension."""

    means: tuple[float, ...] = ()
    deviations: tuple[float, ...] = ()


@dataclass(frozen=True)
class Tensor:
    """One feature of a column, and its steps in the order that they are taken."""

    name: str
    column: Column
    # Which of the column's features it is. A sparse vector's values follow its indices.
    position: int
    # The type that its values are read as: int64, float32, float64 or binary, unless decoded.
    type: pa.DataType
    # The shape of one row, before padding. Only leading sizes can be None.
    shape: Shape
    # Whether `shape` comes from the user, and is laid over the row's values end to end.
    is_reshaped: bool = False
    sparse_size: int | None = None
    # Whether it held whole numbers in training, which reading them as floats must not change.
    is_whole: bool = False
    fill: pa.Scalar | None = None
    # The statistic that `fill` is, if it is learned.
    imputation: str | None = None
    vocabulary: Vocabulary | None = None
    levels: Levels | None = None
    scaling: Scaling | None = None
    pad: str | int = RAGGED
    pad_value: Any = None
    # Whether a row that is too long loses its start, and not its end.
    keeps_end: bool = False
    is_one_hot: bool = False
    # For bytes that hold numbers, decoding is the first step of all.
    decoding: Decoding | None = None

    @property
    def feature(self) -> Feature:
        return self.column.features[self.position]

    @property
    def ragged_rank(self) -> int:
        return self.shape.count(None)

    @property
    def inner_shape(self) -> list[int]:
        return [size for size in self.shape if size is not None]

    @property
    def is_padded(self) -> bool:
        return self.pad != RAGGED and self.ragged_rank > 0

    @property
    def takes_missing(self) -> bool:
        return bool(self.fill is not None or self.imputation or self.vocabulary)

    @property
    def members(self) -> tuple["Tensor", ...]:
        return (self,)

    @property
    def spec(self) -> Spec:
        shape, data_type = self.shape, self.type
        if isinstance(self.pad, int) and self.ragged_rank:
            shape = (self.pad, *shape[1:])
        if self.vocabulary or self.levels:
            data_type = pa.int64()
        if self.scaling:
            data_type = pa.float32()
        if self.is_one_hot and self.levels:
            shape, data_type = (*shape, self.levels.classes), pa.float32()
        return Spec(self.name, data_type, shape, self.is_padded, self.sparse_size)


@dataclass(frozen=True)
class Stack:
    """Tensors side by side in a float32 matrix. One array by itself keeps its shape."""

    name: str
    members: tuple[Tensor, ...]

    @property
    def is_matrix(self) -> bool:
        return len(self.members) > 1 or not self.members[0].shape

    @property
    def spec(self) -> Spec:
        if not self.is_matrix:
            return replace(self.members[0].spec, name=self.name, type=pa.float32())
        width = sum(math.prod(member.spec.inner_shape) for member in self.members)
        return Spec(self.name, pa.float32(), (width,))

    @property
    def column_names(self) -> list[str]:
        """A name for each column of the matrix: "x" for a number, "x[0]" for an array's first."""
        return [
            f"{member.name}[{place}]" if member.shape and self.is_matrix else member.name
            for member in self.members
            for place in range(math.prod(member.spec.inner_shape) if self.is_matrix else 1)
        ]


# One of the tensors in a batch.
Output = Tensor | Stack


def tensor_type(feature: Feature) -> pa.DataType:
    if feature.kind == Kind.BYTES:
        return pa.float64() if is_wide_number(feature.type) else pa.binary()
    return pa.float32() if feature.kind == Kind.FLOAT else pa.int64()


def missing_value(name: str) -> DataLossError:
    return DataLossError(
        f'Column "{name}" has a missing value. Use `impute`, give `fill` a value of its type to '
        "take that place (for a label or a weight, by name), or filter those rows out. If you "
        "give a `plan`, those options belong to the batches that it came from."
    )
