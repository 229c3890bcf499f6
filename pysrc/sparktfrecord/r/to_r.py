"""Arrow columns as trees of arrays that R holds with no loss, and the readers that give them."""

import math
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import sparktfrecord
from sparktfrecord.codec.buffers import bytes_and_offsets, nulled
from sparktfrecord.local.info import tfrecord_info, tfrecord_schema
from sparktfrecord.local.read import read_tfrecord
from sparktfrecord.schema.types import VECTOR, map_scalars

Node = dict[str, Any]

_VECTOR_KINDS = ("plain", "integer64")
_AS_THEY_ARE = {one.id for one in (pa.bool_(), pa.float32(), pa.float64())}
_FEWEST_CHUNK_BYTES = 1 << 13
_DOUBLE_DIGITS = 15
# R spends the least value of each integer type on NA.
_INTEGER_NA, _INTEGER64_NA = -(2**31), -(2**63)


@dataclass
class _Vectors:
    """Columns of one length, which R imports as a stream."""

    columns: list[pa.ChunkedArray]

    def export(self, stream_address: str) -> None:
        table = pa.table(self.columns, names=[str(place) for place in range(len(self.columns))])
        table.to_reader()._export_to_c(int(stream_address))


def read(path: Any, schema: Any, **options: Any) -> Node | Callable[[], Node | None]:
    found = read_tfrecord(path, schema, **options)
    if isinstance(found, pa.Table):
        return table_node(found) | {"bytes": float(found.nbytes)}

    def next_batch() -> Node | None:
        batch = next(found, None)
        return None if batch is None else table_node(pa.Table.from_batches([batch]))

    return next_batch


def prototype(source: Any) -> Node:
    """Return a source's columns with no rows, for tidyselect."""
    return table_node(source.schema.empty_table())


def info(path: Any, **options: Any) -> Node:
    found = tfrecord_info(path, **options)
    features = pa.table(
        {
            name: pa.array([getattr(feature, name) for feature in found.features], data_type)
            for name, data_type in _FEATURE_COLUMNS.items()
        }
    )
    counts: Node = {"bytes": float(found.bytes), "records": float(found.records)}
    counts["splits"] = {name: float(records) for name, records in found.splits.items()}
    return asdict(found) | counts | {"features": table_node(features), "text": repr(found)}


_FEATURE_COLUMNS = dict.fromkeys(["name", "type", "kind", "shape"], pa.string()) | {
    "missing": pa.float64(),
    "class_names": pa.list_(pa.string()),
}


def stats(*arguments: Any, **options: Any) -> Node:
    found = sparktfrecord.tfrecord_stats(*arguments, **options)
    # Counts are handier as doubles than as integer64.
    as_doubles = pa.schema(
        field.with_type(
            map_scalars(field.type, lambda one: pa.float64() if one == pa.int64() else one)
        )
        for field in found.table.schema
    )
    table = table_node(found.table.cast(as_doubles))
    return {"rows": float(found.rows), "table": table, "text": repr(found), "python": found}


def job_summary(*arguments: Any, **options: Any) -> Node:
    summary = asdict(sparktfrecord.batch_predict(*arguments, **options))
    return {name: float(one) if isinstance(one, int) else one for name, one in summary.items()}


def schema_text(path: Any, file: str | None) -> str:
    from sparktfrecord.schema.metadata import dump_metadata

    return dump_metadata(tfrecord_schema(path, file), as_text=True).decode()


def metadata_from_text(text: str) -> Any:
    from sparktfrecord.schema.metadata import load_metadata

    return load_metadata(text.encode(), "`schema`")


def ddl_type(scala_type: str) -> str:
    """Respell a type from `sdf_schema()`, such as "ArrayType(FloatType,true)"."""
    angled = re.sub(r"(Array|Map)Type\(", r"\1<", re.sub(r",(true|false)\)", ">", scala_type))
    return re.sub(r".*VectorUDT.*", "vector", angled.replace("NTZ", "_NTZ").replace("Type", ""))


def table_node(table: pa.Table) -> Node:
    chunks = table.num_columns and table.num_columns * table.column(0).num_chunks
    if table.get_total_buffer_size() < chunks * _FEWEST_CHUNK_BYTES:
        # Many small files give many small chunks, and each would cost more than this copy.
        table = table.combine_chunks()
    return _frame(table.schema.names, table.columns, table.num_rows)


def _frame(names: list[str], columns: list[pa.ChunkedArray], rows: int) -> Node:
    """Vectors of one kind cross together, since each call from R takes a while."""
    vectors: dict[str, dict[int, pa.ChunkedArray]] = {kind: {} for kind in _VECTOR_KINDS}
    others = []
    for place, column in enumerate(columns):
        if column.type.id in _AS_THEY_ARE:
            vectors["plain"][place] = column
        elif (node := _node(column))["kind"] in vectors:
            (vectors[node["kind"]][place],) = node["vectors"].columns
        else:
            others.append(node | {"places": [place]})
    parts = [
        {"kind": kind, "places": list(own), "vectors": _Vectors(list(own.values()))}
        for kind, own in vectors.items()
        if own
    ]
    return {"kind": "frame", "names": names, "parts": parts, "others": others, "rows": float(rows)}


def _node(values: pa.ChunkedArray) -> Node:
    data_type = values.type
    if isinstance(data_type, pa.FixedShapeTensorType):
        return _array(values)
    if data_type == VECTOR and pc.all(pc.equal(pc.struct_field(values, "type"), 1)).as_py():
        return _node(pc.struct_field(values, "values"))
    if pa.types.is_struct(data_type):
        return _frame(data_type.names, values.flatten(), len(values))
    if pa.types.is_map(data_type):
        return _node(values.cast(pa.list_(data_type.field(0))))
    if pa.types.is_list(data_type):
        items = pa.chunked_array([chunk.flatten() for chunk in values.chunks], data_type.value_type)
        return {
            "kind": "list",
            "lengths": _plain(pc.list_value_length(values)),
            "items": _node(items),
        }
    if pa.types.is_dictionary(data_type):
        chunks = values.unify_dictionaries().chunks
        codes = pa.chunked_array([chunk.indices for chunk in chunks], pa.int32())
        levels = pa.chunked_array([chunk.dictionary for chunk in chunks[:1]], pa.string())
        members = {"codes": _plain(codes), "levels": _plain(levels), "ordered": data_type.ordered}
        return {"kind": "factor"} | members
    return _scalars(values)


def _array(tensors: pa.ChunkedArray) -> Node:
    """R has no null for a whole row of an array, so each of its values is missing."""
    storage, shape = tensors.combine_chunks().storage, tensors.type.shape
    size = math.prod(shape)
    items = storage.values[storage.offset * size :][: len(storage) * size]
    if storage.null_count:
        items = nulled(items, np.repeat(np.asarray(storage.is_null()), size))
    sizes = [float(size) for size in (len(storage), *shape)]
    return {"kind": "array", "sizes": sizes, "items": _node(pa.chunked_array([items]))}


def _scalars(values: pa.ChunkedArray) -> Node:
    data_type = values.type
    if pa.types.is_null(data_type):
        return _plain(values.cast(pa.bool_()))
    if data_type == pa.float16():
        return _plain(values.cast(pa.float32()))
    if pa.types.is_decimal(data_type):
        # By way of text, which gives the nearest double where Arrow's own cast may not.
        text = values.cast(pa.string())
        return _plain(text.cast(pa.float64()) if data_type.precision <= _DOUBLE_DIGITS else text)
    if data_type == pa.string() and _has_nul(values):
        return _plain(values.cast(pa.binary()))
    if pa.types.is_timestamp(data_type):
        micros = values.cast(pa.int64())
        whole = pc.divide(micros, 1_000_000)
        fraction = pc.divide(pc.subtract(micros, pc.multiply(whole, 1_000_000)), 1e6)
        return _plain(pc.add(whole, fraction)) | {
            "kind": "timestamp",
            "zone": data_type.tz or "UTC",
        }
    if data_type in (pa.int32(), pa.int64(), pa.uint64()):
        least, greatest = pc.min_max(values).as_py().values()
        if least == _INTEGER64_NA or (greatest or 0) >= -_INTEGER64_NA:
            return _plain(values.cast(pa.string()))
        if data_type != pa.int32() or least == _INTEGER_NA:
            return _plain(values.cast(pa.int64())) | {"kind": "integer64"}
    return _plain(values)


def _has_nul(text: pa.ChunkedArray) -> bool:
    return any(not bytes_and_offsets(chunk)[0].all() for chunk in text.chunks)


def _plain(values: pa.ChunkedArray) -> Node:
    return {"kind": "plain", "vectors": _Vectors([values])}
