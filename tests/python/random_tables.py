"""Seeded random tables over the whole type table, and the features that each row must become."""

import datetime
import math
import random
import struct
from decimal import Decimal

import numpy as np
import pyarrow as pa

from sparktfrecord.schema.types import VECTOR

VECTOR_SIZE = 6
EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
INTEGERS = [pa.int8(), pa.int16(), pa.int32(), pa.int64()]
UNSIGNED = [pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()]
SPARK_SCALARS = [
    *INTEGERS,
    pa.bool_(),
    pa.float32(),
    pa.float64(),
    pa.decimal128(6, 2),
    pa.string(),
    pa.binary(),
    pa.date32(),
    pa.timestamp("us", "UTC"),
]
SCALARS = [*SPARK_SCALARS, *UNSIGNED, pa.timestamp("us"), pa.dictionary(pa.int32(), pa.string())]
NAMES = ["a", "label", "é", "with space", "dot.ted", "k" * 15, "k" * 17, "n" * 130, "日本"]


class Generator:
    def __init__(self, seed, for_spark=False):
        self.random = random.Random(seed)
        self.scalars = SPARK_SCALARS if for_spark else SCALARS

    def table(self):
        rows = self.random.choice([1, 2, 7, 40])
        names = self.random.sample(NAMES, self.random.randint(1, 6))
        types = [self.type(3) for _ in names]
        columns = [pa.array([self.value(one, False) for _ in range(rows)], one) for one in types]
        return pa.table(columns, names=names)

    def type(self, room):
        form = self.random.choice(["scalar"] * 3 + ["list"] * 3 + ["struct", "map", "vector"])
        if room == 0 or form == "scalar":
            return self.random.choice(self.scalars)
        if form == "list":
            return pa.list_(self.type(room - 1))
        if form == "map":
            return pa.map_(self.random.choice([pa.string(), pa.int64()]), self.type(room - 1))
        if form == "vector":
            return VECTOR
        return pa.struct(
            [(name, self.type(room - 1)) for name in "pq"[: self.random.randint(1, 2)]]
        )

    def value(self, data_type, in_array):
        choose = self.random.choice
        if not in_array and self.random.random() < 0.25:
            return None
        if data_type == VECTOR:
            return self.vector()
        if pa.types.is_struct(data_type):
            return {field.name: self.value(field.type, in_array) for field in data_type}
        if pa.types.is_map(data_type):
            keys = dict.fromkeys(
                self.value(data_type.key_type, True) for _ in range(choose([0, 1, 3]))
            )
            return [(key, self.value(data_type.item_type, True)) for key in keys]
        if pa.types.is_list(data_type):
            lengths = [0, 1, 2, 3] + ([] if pa.types.is_nested(data_type.value_type) else [40])
            return [self.value(data_type.value_type, True) for _ in range(choose(lengths))]
        return self.scalar(data_type)

    def scalar(self, data_type):
        choose, between = self.random.choice, self.random.randint
        if pa.types.is_boolean(data_type):
            return choose([True, False])
        if pa.types.is_integer(data_type):
            limits = np.iinfo(data_type.to_pandas_dtype())
            low, high = limits.min, min(limits.max, 2**63 - 1)
            return choose([low, high, 0, between(low, high) >> between(0, data_type.bit_width)])
        if pa.types.is_floating(data_type):
            return choose([0.0, -0.0, math.inf, math.nan, self.random.gauss(0, 100), 0.5])
        if pa.types.is_decimal(data_type):
            return Decimal(choose([999_999, -999_999, between(-999_999, 999_999)])).scaleb(-2)
        if pa.types.is_date(data_type):
            return EPOCH.date() + datetime.timedelta(between(-20_000, 40_000))
        if pa.types.is_timestamp(data_type):
            instant = EPOCH + datetime.timedelta(microseconds=between(-(10**15), 4 * 10**15))
            return instant if data_type.tz else instant.replace(tzinfo=None)
        size = choose([0, 1, 8, 15, 16, 17, 127, 128, 200])
        if pa.types.is_binary(data_type):
            return self.random.randbytes(size)
        return "".join(self.random.choices("ab \0é日🙂", k=size))

    def vector(self):
        if self.random.random() < 0.5:
            return dense_vector([self.random.choice([0.0, 1.5, -2.25]) for _ in range(VECTOR_SIZE)])
        indices = sorted(self.random.sample(range(VECTOR_SIZE), self.random.randint(0, 3)))
        return {"type": 0, "size": VECTOR_SIZE, "indices": indices, "values": [0.75] * len(indices)}


def dense_vector(values):
    return {"type": 1, "size": None, "indices": None, "values": values}


def vector_values(vector):
    if vector["type"] == 1:
        return vector["values"]
    stored = dict(zip(vector["indices"], vector["values"], strict=True))
    return [stored.get(index, 0.0) for index in range(vector["size"])]


def stored_value(value, data_type, exact):
    """What a round trip must return, with vectors compared by their values."""
    if value is None:
        return None
    if data_type == VECTOR:
        return vector_values(value)
    if pa.types.is_struct(data_type):
        return {one.name: stored_value(value[one.name], one.type, exact) for one in data_type}
    if pa.types.is_map(data_type):
        return [(key, stored_value(item, data_type.item_type, exact)) for key, item in value]
    if pa.types.is_list(data_type):
        return [stored_value(item, data_type.value_type, exact) for item in value]
    return float(np.float32(value)) if data_type == pa.float64() and not exact else value


def stored_rows(table, exact):
    return [stored_value(row, pa.struct(table.schema), exact) for row in table.to_pylist()]


def nested_leaves(name, value, data_type, exact):
    """Yield each leaf's name, depth and wire value: a scalar in `depth` levels of lists."""
    if data_type == VECTOR:
        value, data_type = value and vector_values(value), pa.list_(pa.float64())
    if pa.types.is_map(data_type):
        value = value and [{"keys": key, "values": item} for key, item in value]
        entry = pa.struct({"keys": data_type.key_type, "values": data_type.item_type})
        data_type = pa.list_(entry)
    if pa.types.is_struct(data_type):
        for one in data_type:
            yield from nested_leaves(
                f"{name}/{one.name}", value and value[one.name], one.type, exact
            )
    elif pa.types.is_list(data_type):
        items = [list(nested_leaves(name, one, data_type.value_type, exact)) for one in value or ()]
        for at, (leaf, depth, _) in enumerate(
            nested_leaves(name, None, data_type.value_type, exact)
        ):
            yield leaf, depth + 1, None if value is None else [item[at][2] for item in items]
    else:
        yield name, 0, None if value is None else wire_scalar(value, data_type, exact)


def wire_scalar(value, data_type, exact):
    if exact and data_type == pa.float64():
        return struct.pack("<d", value)
    if isinstance(value, Decimal) and exact:
        return str(value).encode()
    if isinstance(value, float | Decimal):
        return float(np.float32(value))
    if isinstance(value, datetime.datetime):
        return (value.replace(tzinfo=datetime.UTC) - EPOCH) // datetime.timedelta(microseconds=1)
    if isinstance(value, datetime.date):
        return (value - EPOCH.date()).days
    return (
        value.encode() if isinstance(value, str) else value if type(value) is bytes else int(value)
    )


def expected_features(row, schema, exact, as_sequence):
    expected = {}
    for field in schema:
        for name, depth, value in nested_leaves(field.name, row[field.name], field.type, exact):
            if value is None:
                continue
            if not (as_sequence and depth == 2):
                for level in range(1, depth):
                    expected[f"{name}/row_lengths_{level}"] = [len(inner) for inner in value]
                    value = [item for inner in value for item in inner]
            expected[name] = value if depth else [value]
        expected |= dict.fromkeys(_markers(field.name, row[field.name], field.type), [])  # noqa: RUF024
    return expected


def _markers(name, value, data_type):
    if value is not None and pa.types.is_struct(data_type) and data_type != VECTOR:
        if all(member is None for member in value.values()):
            yield name
        for field in data_type:
            yield from _markers(f"{name}/{field.name}", value[field.name], field.type)
