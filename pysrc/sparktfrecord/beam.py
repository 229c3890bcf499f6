"""Apache Beam transforms between TFRecord files and schema-aware PCollections."""

import datetime
import decimal
import itertools
import keyword
import random
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Optional

import numpy as np
import pyarrow as pa

from sparktfrecord.arguments import count, import_extra
from sparktfrecord.errors import SchemaError
from sparktfrecord.files.splits import Split
from sparktfrecord.files.uris import PathLike, Paths, Resolver
from sparktfrecord.schema.profile import Description
from sparktfrecord.schema.spark_types import nearest_spark_type
from sparktfrecord.schema.types import unsupported
from sparktfrecord.sources.dicts import column_to_arrow
from sparktfrecord.sources.opening import Reading, open_files
from sparktfrecord.sources.source import Source
from sparktfrecord.tfrecord.staging import Staged
from sparktfrecord.tfrecord.write import Write
from sparktfrecord.tfrecord.write_options import ERROR, IGNORE, Doubles, write_options

import_extra("apache_beam", "beam")

import apache_beam as beam  # noqa: E402
from apache_beam.typehints import schemas  # noqa: E402
from apache_beam.utils.timestamp import Timestamp  # noqa: E402

_TASK_BYTES = 64 << 20
_ROWS_AT_ONCE = 4096
# The type of a field that Beam calls Any, until its values have been seen.
_UNKNOWN = pa.null()
_PYTHON_TYPES = {
    pa.bool_(): bool,
    pa.int8(): np.int8,
    pa.int16(): np.int16,
    pa.int32(): np.int32,
    pa.int64(): np.int64,
    pa.float32(): np.float32,
    pa.float64(): np.float64,
    pa.string(): str,
    pa.binary(): bytes,
    pa.date32(): datetime.date,
    pa.timestamp("us", "UTC"): Timestamp,
}


class ReadExamples(beam.PTransform):
    """Read TFRecord files as rows that `beam.Select` and `to_dataframe()` accept.

    Types come from `schema`, from our manifests, or from a scan when the pipeline is built.
    The arguments are those of `read_tfrecord()`. Beam's fields are Python names, so any other
    character of a column's name becomes "_".
    """

    def __init__(
        self,
        path: Paths,
        schema: Any = None,
        record_type: str | None = None,
        *,
        columns: str | Iterable[str] | None = None,
        filter: Any = None,
        split: str | Iterable[str] | None = None,
        on_error: str = "stop",
        filesystem: Any = None,
    ) -> None:
        super().__init__()
        self._source = open_files(
            path,
            Reading(schema, record_type, columns, on_error, filter, split, filesystem=filesystem),
        )
        self._tasks = self._source.tasks(1, _TASK_BYTES)

    def expand(self, pipeline: Any) -> Any:
        source = self._source
        row_schema = _row_schema(source.schema, source.description)
        return (
            pipeline
            | beam.Create(self._tasks)
            | beam.FlatMap(_rows, source, row_schema.SerializeToString()).with_output_types(
                schemas.named_tuple_from_schema(row_schema)
            )
        )


class WriteExamples(beam.PTransform):
    """Write a schema-aware PCollection as a folder of up to `num_shards` TFRecord shards.

    The other arguments are those of `write_tfrecord()`. A field whose type Beam does not know,
    such as a DataFrame's mean of integers with nulls, takes the type of its values.
    """

    def __init__(
        self,
        path: PathLike,
        record_type: str = "Example",
        mode: str | None = None,
        *,
        num_shards: int = 16,
        compression: str | None = None,
        partition_by: str | Iterable[str] | None = None,
        max_records_per_file: int | None = None,
        doubles: Doubles = "check",
        filesystem: Any = None,
    ) -> None:
        super().__init__()
        self._target = Resolver().on(filesystem).one(path, for_writing=True)
        self._num_shards = count("num_shards", num_shards)
        self._options: dict[str, Any] = {
            "record_type": record_type,
            "mode": mode,
            "compression": compression,
            "partition_by": partition_by,
            "max_records_per_file": max_records_per_file,
            "doubles": doubles,
            "vectors": "dense",
        }

    def expand(self, rows: Any) -> Any:
        try:
            fields = schemas.schema_from_element_type(rows.element_type).fields
        except TypeError:
            raise SchemaError(
                "The PCollection has no schema. Make its elements beam.Row or NamedTuple values."
            ) from None
        schema = pa.schema([(field.name, _column_type(field)) for field in fields])
        if not self._is_wanted(schema):
            return rows.pipeline | beam.Create([])
        batches = (
            rows
            | beam.BatchElements(_ROWS_AT_ONCE, _ROWS_AT_ONCE)
            | beam.Map(_keyed_batch, schema, self._num_shards)
        )
        if _UNKNOWN in schema.types:
            schemas_found = batches | beam.MapTuple(lambda _, batch: batch.schema)
            settled = schemas_found | beam.CombineGlobally(_common_schema, schema)
        else:
            settled = rows.pipeline | beam.Create([schema])
        begun = settled | beam.Map(_begin, self._target, self._options)
        staged = (
            batches
            | beam.GroupByKey()
            | beam.Map(_stage, beam.pvalue.AsSingleton(begun), beam.pvalue.AsSingleton(settled))
        )
        return begun | beam.Map(_publish, beam.pvalue.AsList(staged))

    def _is_wanted(self, schema: pa.Schema) -> bool:
        """Refuse now whatever can be refused before the types of all the fields are known."""
        if _UNKNOWN not in schema.types:
            return Write(self._target, write_options(schema, **self._options)).is_wanted()
        as_text = pa.schema(
            field.with_type(pa.string()) if field.type == _UNKNOWN else field for field in schema
        )
        options = write_options(as_text, **self._options)
        # The other modes compare types with those in the folder, so they wait for the real ones.
        return options.mode not in (ERROR, IGNORE) or Write(self._target, options).is_wanted()


def _field_name(name: str) -> str:
    plain = re.sub(r"\W", "_", name)
    return plain if plain[:1].isalpha() and not keyword.iskeyword(plain) else f"f_{plain}"


def _row_schema(fields: Iterable[pa.Field], description: Description | None = None) -> Any:
    hints = {}
    for field in fields:
        hint = _type_hint(nearest_spark_type(field.type, field.name))
        is_complete = description and description.records and description.is_complete(field.name)
        if _field_name(field.name) in hints:
            raise SchemaError(
                f'Two columns would both be the field "{_field_name(field.name)}". '
                "Leave one out with `columns`."
            )
        hints[_field_name(field.name)] = hint if is_complete else Optional[hint]  # noqa: UP045
    return schemas.named_fields_to_schema(hints)


def _type_hint(data_type: pa.DataType) -> Any:
    if pa.types.is_struct(data_type):
        return schemas.named_tuple_from_schema(_row_schema(data_type))
    if pa.types.is_map(data_type):
        return Mapping[_type_hint(data_type.key_type), _type_hint(data_type.item_type)]  # type: ignore[misc]
    if pa.types.is_list(data_type):
        return Sequence[_type_hint(data_type.value_type)]  # type: ignore[misc]
    if pa.types.is_decimal(data_type):
        return decimal.Decimal
    return Timestamp if pa.types.is_timestamp(data_type) else _PYTHON_TYPES.get(data_type, str)


def _rows(task: list[Split], source: Source, row_schema: bytes) -> Iterator[Any]:
    row_type = schemas.named_tuple_from_schema(schemas.schema_pb2.Schema.FromString(row_schema))
    for batch in source.read(task):
        yield from itertools.starmap(row_type, zip(*map(_values, batch.columns), strict=True))


def _values(array: pa.Array) -> list[Any]:
    """Convert by way of NumPy, which is many times quicker than Arrow's own `to_pylist`."""
    data_type = array.type
    if pa.types.is_dictionary(data_type):
        return _values(array.dictionary_decode())
    if pa.types.is_struct(data_type):
        row_type = schemas.named_tuple_from_schema(_row_schema(data_type))
        values = list(itertools.starmap(row_type, zip(*map(_values, array.flatten()), strict=True)))
    elif pa.types.is_nested(data_type):
        items, bounds = _values(array.values), itertools.pairwise(array.offsets.to_pylist())
        values = [items[start:end] for start, end in bounds]
        if pa.types.is_map(data_type):
            values = list(map(dict, values))
    elif pa.types.is_timestamp(data_type):
        values = [Timestamp(micros=one or 0) for one in _values(array.cast(pa.int64()))]
    elif array.null_count:
        present = iter(_values(array.drop_null()) if array.null_count < len(array) else ())
        return [next(present) if is_valid else None for is_valid in _values(array.is_valid())]
    else:
        values = array.to_numpy(zero_copy_only=False).tolist()
    if array.null_count:
        return [
            one if is_valid else None
            for one, is_valid in zip(values, _values(array.is_valid()), strict=True)
        ]
    return values


def _column_type(field: Any) -> pa.DataType:
    is_unknown = field.type.logical_type.urn == schemas.PYTHON_ANY_URN
    return _UNKNOWN if is_unknown else _arrow_type(field.type, field.name)


def _arrow_type(field_type: Any, column: str) -> pa.DataType:
    match field_type.WhichOneof("type_info"):
        case "array_type" | "iterable_type" as kind:
            return pa.list_(_arrow_type(getattr(field_type, kind).element_type, column))
        case "map_type":
            entry = field_type.map_type
            return pa.map_(
                _arrow_type(entry.key_type, column), _arrow_type(entry.value_type, column)
            )
        case "row_type":
            fields = field_type.row_type.schema.fields
            return pa.struct([(field.name, _arrow_type(field.type, column)) for field in fields])
    required = type(field_type)()
    required.CopyFrom(field_type)
    required.nullable = False
    hint = schemas.typing_from_runner_api(required)
    for data_type, known in _PYTHON_TYPES.items():
        if hint is known:
            return data_type
    raise unsupported(column, getattr(hint, "__name__", str(hint)))


def _plain(value: Any, data_type: pa.DataType) -> Any:
    if value is None:
        return None
    if pa.types.is_struct(data_type):
        return {field.name: _plain(getattr(value, field.name), field.type) for field in data_type}
    if pa.types.is_map(data_type):
        return [(key, _plain(item, data_type.item_type)) for key, item in value.items()]
    if pa.types.is_list(data_type):
        return [_plain(item, data_type.value_type) for item in value]
    return value.micros if isinstance(value, Timestamp) else value


def _untyped(value: Any) -> Any:
    """Respell Beam's own kinds of value, so that Arrow finds the right type for them."""
    if isinstance(value, Timestamp):
        return value.to_utc_datetime(has_tz=True)
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: _untyped(item) for key, item in value.items()}
    return list(map(_untyped, value)) if isinstance(value, list | tuple) else value


def _common_schema(found: Iterable[pa.Schema], declared: pa.Schema) -> pa.Schema:
    try:
        return pa.unify_schemas([declared, *found], promote_options="permissive")
    except pa.ArrowException as error:
        raise SchemaError(
            f"The rows do not agree on a type: {error}. Convert the values to one type."
        ) from None


def _keyed_batch(rows: list[Any], schema: pa.Schema, shards: int) -> tuple[int, pa.RecordBatch]:
    arrays = []
    for field in schema:
        values = [getattr(row, field.name) for row in rows]
        if field.type == _UNKNOWN:
            arrays.append(column_to_arrow(field.name, list(map(_untyped, values))))
            continue
        if pa.types.is_nested(field.type) or pa.types.is_timestamp(field.type):
            values = [_plain(value, field.type) for value in values]
        # Arrow would take 1.5 for the integer 1, unless it finds the type itself first.
        is_integer = pa.types.is_integer(field.type)
        arrays.append(
            pa.array(values).cast(field.type) if is_integer else pa.array(values, field.type)
        )
    return random.randrange(shards), pa.record_batch(arrays, names=schema.names)


def _begin(schema: pa.Schema, target: Any, options: dict[str, Any]) -> Write:
    write = Write(target, write_options(schema, **options))
    write.is_wanted()
    write.transaction.begin()
    return write


def _stage(shard: tuple[int, Iterable[pa.RecordBatch]], write: Write, schema: pa.Schema) -> Staged:
    return write.stage(one if one.schema == schema else one.cast(schema) for one in shard[1])


def _publish(write: Write, tasks: list[Staged]) -> str:
    # A runner may repeat this step.
    if not write.transaction.has_committed:
        with write.transaction:
            write.publish_tasks(tasks)
    return str(write.target)
