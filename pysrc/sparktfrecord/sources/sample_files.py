"""A table of labels whose rows each name a file that holds one sample: Parquet, or any bytes."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from sparktfrecord.arguments import names, quoted, require_known
from sparktfrecord.codec.buffers import allocate_huge, list_array, offsets_from_lengths
from sparktfrecord.errors import (
    ArgumentError,
    DataLossError,
    RecordError,
    SchemaError,
    TFRecordError,
)
from sparktfrecord.files.locations import Location
from sparktfrecord.files.splits import Split
from sparktfrecord.files.uris import PathLike, Resolver
from sparktfrecord.files.versions import Version, identity
from sparktfrecord.schema.layout import Column, Layout
from sparktfrecord.schema.profile import Description
from sparktfrecord.schema.tensors import Shape
from sparktfrecord.sources.conditions import Condition
from sparktfrecord.sources.filtered import filtered
from sparktfrecord.sources.memory import as_batches
from sparktfrecord.sources.opening import Reading
from sparktfrecord.sources.parquet import (
    FoundColumns,
    ParquetSource,
    conformed,
    keeps_doubles,
)
from sparktfrecord.sources.parquet_file import open_parquet_file
from sparktfrecord.sources.source import BATCH_BYTES, Batches, Source
from sparktfrecord.threads import for_each, prefetched_map

_SAMPLES_MEASURED = 8


@dataclass
class SampleFiles:
    """Loads samples: for each file, its rows in order, each with a value from every column.

    With no `columns`, a sample is its file's bytes.
    """

    root: Location
    columns: tuple[str, ...]
    dtype: type
    shape: Shape = ()
    _rows: dict[str, int] = field(default_factory=dict)

    def locate(self, name: str | None) -> Location:
        if not name:
            raise SchemaError("A row of the table of labels names no file. Filter it out.")
        return Resolver().one(name) if "://" in name or name.startswith("~") else self.root / name

    def rows(self, name: str) -> int:
        if name not in self._rows:
            with open_parquet_file(self.locate(name)) as parquet:
                self._rows[name] = parquet.rows
        return self._rows[name]

    @property
    def type(self) -> pa.DataType:
        return pa.list_(pa.from_numpy_dtype(self.dtype)) if self.columns else pa.binary()

    def load(self, file_names: Sequence[str]) -> pa.Array:
        if not self.columns:
            files = list(map(self.locate, file_names))
            return pa.array(for_each(Location.read_bytes, files, self.root.is_local), pa.binary())
        offsets = offsets_from_lengths(np.array([self.rows(name) for name in file_names], np.int64))
        values = allocate_huge(int(offsets[-1]) * len(self.columns), self.dtype)
        rows = values.reshape(-1, len(self.columns))
        for name, start, end in zip(file_names, offsets[:-1], offsets[1:], strict=True):
            table = self._read(self.locate(name))
            if table.num_rows != end - start:
                raise RecordError(f"{name} has changed since the dataset was made. Make it again.")
            for position, column in enumerate(self.columns):
                # Nulls become NaN, which is what pandas stored as null in the first place.
                rows[start:end, position] = self._as_floats(table[column], name, column)
        return list_array(offsets * len(self.columns), pa.array(values), None)

    def _as_floats(self, values: pa.ChunkedArray, file: str, column: str) -> np.ndarray:
        if pa.types.is_integer(values.type):
            try:
                values = values.cast(pa.from_numpy_dtype(self.dtype))
            except pa.ArrowInvalid as error:
                raise DataLossError(
                    f'Column "{column}" of {file} holds a whole number that a float could change: '
                    f"{error}. Leave it out of `file_values`, or rescale it."
                ) from None
        return np.asarray(values.to_numpy())

    def _read(self, file: Location) -> pa.Table:
        with open_parquet_file(file, is_small=True) as parquet:
            table = parquet.read_whole(self.columns)
        found = table.column_names
        if len(found) < len(self.columns) or not all(map(_is_number, table.schema.types)):
            raise SchemaError(
                f"{file} must have the columns {quoted(self.columns)}, all numbers. "
                "Mend the file, or leave its row out."
            )
        size, unit = table.num_rows * len(found), int(np.prod([one or 1 for one in self.shape]))
        if size % unit or (self.shape[0] and size != unit):
            raise SchemaError(
                f"{file} has {table.num_rows} rows of {len(found)} values, which do not make the "
                f"shape {self.shape}. Mend the file, or leave its row out."
            )
        return table


def _is_number(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_floating(data_type) or pa.types.is_integer(data_type))


@dataclass(frozen=True, kw_only=True, eq=False)
class SampleFileSource(ParquetSource):
    """Files are loaded after their rows are shuffled, so the shuffle covers the whole table.

    Until `completed` has loaded them, `file_column` holds their names.
    """

    labels: pa.Table
    files: SampleFiles
    file_column: str

    def read(self, splits: Sequence[Split], batch_bytes: int | None = None) -> Batches:
        schema = pa.schema(
            field.with_type(pa.string()) if field.name == self.file_column else field
            for field in self.schema
        )
        return (conformed(batch, schema) for batch in self.labels.to_batches())

    def prepared(self, columns: Sequence[str], shaped: Mapping[str, Shape]) -> Source:
        shape = shaped.get(self.file_column) or (None, len(self.files.columns))
        shape = shape if self.files.columns else ()
        shaping = replace(
            self, files=replace(self.files, shape=shape), shapes={self.file_column: shape}
        )
        samples = Column(self.file_column, self.files.type, shape=shape)
        source = super(SampleFileSource, shaping).prepared(columns, shaped)
        return source.retyped(lambda column: samples if column.name == samples.name else column)

    @cached_property
    def row_bytes(self) -> float:
        first = self.completed(self.labels.select(self.schema.names)[:_SAMPLES_MEASURED])
        return float(first.nbytes / max(1, len(first)))

    def completed(self, block: pa.Table) -> pa.Table:
        if (position := block.schema.get_field_index(self.file_column)) < 0:
            return block
        samples = self.files.load(block[position].to_pylist())
        return block.set_column(position, self.file_column, samples)

    def completed_batches(self, batches: Batches) -> Batches:
        """Load a few samples at a time, on several threads."""
        rows = max(1, int(BATCH_BYTES // max(1, self.row_bytes)))
        parts = (
            pa.table(one[at : at + rows]) for one in batches for at in range(0, len(one), rows)
        )
        with closing(prefetched_map(self.completed, parts, pa.cpu_count())) as tables:
            for table in tables:
                yield from table.to_batches()

    def place_of(self, column: str, content: bytes, splits: Sequence[Split]) -> str | None:
        if column != self.file_column:
            return super().place_of(column, content, splits)
        files = map(self.files.locate, self.labels[column].to_pylist())
        alike = (file for file in files if file.info().size == len(content))
        return next((str(file) for file in alike if file.read_bytes() == content), None)

    def lengths(self, batch: pa.RecordBatch, column: str) -> np.ndarray:
        if column != self.file_column:
            return super().lengths(batch, column)
        return np.array([self.files.rows(name) for name in batch[column].to_pylist()])

    def size_marks(self) -> tuple[np.ndarray, np.ndarray]:
        """The table is in memory already, and its samples are loaded after the shuffle."""
        return np.array([0, self.rows]), np.zeros(2, np.int64)

    def versions(self) -> list[Any]:
        def version(name: str | None) -> Any:
            info = (file := self.files.locate(name)).info()
            return str(file), info.is_file and identity(file, Version.of(file, info))

        is_loaded = self.file_column in self.schema.names
        files = self.labels[self.file_column].to_pylist() if is_loaded else []
        rows = self.labels.select(self.schema.names).to_pylist()
        return [self.files.columns, rows, for_each(version, files, self.files.root.is_local)]


def open_samples(
    labels: Any,
    reading: Reading,
    doubles: str,
    file_column: str,
    file_values: str | Iterable[str] | None,
    file_root: PathLike | None,
) -> Source:
    """`labels` is a table in memory, or its Parquet, CSV or JSON Lines files."""
    table, folder, refusals = _load_labels(labels, reading)
    require_known("file_column", [file_column], table.schema.names)
    table = table.set_column(
        table.schema.get_field_index(file_column), file_column, table[file_column].cast(pa.string())
    )
    root = folder if file_root is None else reading.data_resolver.one(file_root)
    found, is_exact = FoundColumns([(table.schema, root)]), keeps_doubles(doubles)
    return SampleFileSource(
        description=Description(Layout(tuple(found.columns.values())), {}, len(table)),
        splits=[Split(root, 0, 0, rows=len(table))],
        keeps_doubles=is_exact,
        refusals={**found.refusals, **refusals},
        labels=table,
        files=SampleFiles(
            root, names("file_values", file_values), np.float64 if is_exact else np.float32
        ),
        file_column=file_column,
    )


def _load_labels(
    labels: Any, reading: Reading
) -> tuple[pa.Table, Location, Mapping[str, TFRecordError]]:
    """Return the table, the folder that its file names start from, and its unusable columns."""
    is_several = isinstance(labels, list | tuple) and labels
    if not isinstance(first := labels[0] if is_several else labels, str | os.PathLike):
        if reading.schema is not None or reading.split is not None or reading.skips_damage:
            raise ArgumentError(
                "`schema`, `split` and `on_error` apply only to files, not to a table in memory."
            )
        schema, batches, _ = as_batches(labels)
        if reading.filter is not None:
            holds = Condition("filter", reading.filter, schema).holds
            batches = (batch.filter(holds(batch)) for batch in batches)
        return pa.Table.from_batches(batches, schema), reading.data_resolver.one("."), {}
    source = reading.unfiltered(reading.listing(labels, None))
    refusals, kept = getattr(source, "refusals", {}), filtered(source, reading.filter)
    kept = kept.select([name for name in source.schema.names if name not in refusals])
    table = pa.Table.from_batches(kept.stream(), kept.schema)
    for name in refusals:
        table = table.append_column(name, pa.nulls(len(table)))
    return table, reading.data_resolver.one(first).parent, refusals


def refuse_sample_options(*given: object) -> None:
    if any(one is not None for one in given):
        raise ArgumentError("`file_values` and `file_root` need `file_column`.")
