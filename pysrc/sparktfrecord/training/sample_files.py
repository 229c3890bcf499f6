"""A table of labels whose rows each name a Parquet file that holds one sample."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from sparktfrecord.arguments import names, quoted, require_known
from sparktfrecord.codec.buffers import huge, list_array, offsets_from_lengths
from sparktfrecord.errors import ArgumentError, RecordError, SchemaError
from sparktfrecord.local.tables import as_batches
from sparktfrecord.schema.layout import Layout, layout_for
from sparktfrecord.schema.profile import Description
from sparktfrecord.schema.types import logical_type
from sparktfrecord.storage.locations import Location
from sparktfrecord.storage.parquet_files import ParquetFiles, reading_parquet
from sparktfrecord.storage.uris import PathLike, Resolver
from sparktfrecord.training.options import Names
from sparktfrecord.training.parquet_source import for_tensors, keeps_doubles, profile_batches
from sparktfrecord.training.source import Part, Shape, Source, Table, distinct_values

_BATCH_BYTES = 4 << 20


@dataclass
class SampleFiles:
    """Loads samples: for each file, its rows in order, each with a value from every column."""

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
            with reading_parquet(self.locate(name)) as parquet:
                self._rows[name] = parquet.metadata.num_rows
        return self._rows[name]

    def load(self, file_names: Sequence[str]) -> pa.Array:
        offsets = offsets_from_lengths(np.array([self.rows(name) for name in file_names], np.int64))
        values = huge(int(offsets[-1]) * len(self.columns), self.dtype)
        rows = values.reshape(-1, len(self.columns))
        for name, start, end in zip(file_names, offsets[:-1], offsets[1:], strict=True):
            table = self._read(self.locate(name))
            if table.num_rows != end - start:
                raise RecordError(f"{name} has changed since the dataset was made. Make it again.")
            for position, column in enumerate(self.columns):
                # Nulls become NaN, which is what pandas stored as null in the first place.
                rows[start:end, position] = table[column].to_numpy()
        return list_array(offsets * len(self.columns), pa.array(values), None)

    def _read(self, file: Location) -> pa.Table:
        with reading_parquet(file, is_small=True) as parquet:
            paths = parquet.reader.column_paths
            found = [paths.index([name]) for name in self.columns if [name] in paths]
            table = parquet.reader.read_all(found, use_threads=False)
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


@dataclass(kw_only=True)
class _SampleTable(Table):
    files: SampleFiles
    file_column: str

    def complete(self, block: pa.Table) -> pa.Table:
        position = block.schema.get_field_index(self.file_column)
        samples = self.files.load(block[position].to_pylist())
        return block.set_column(position, self.file_column, samples)

    def lengths(self, window: pa.Table, column: str) -> np.ndarray:
        if column != self.file_column:
            return super().lengths(window, column)
        return np.array([self.files.rows(name) for name in window[column].to_pylist()])


class SampleFileSource(Source):
    """Files are loaded after their rows are shuffled, so the shuffle covers the whole table."""

    def __init__(
        self, labels: Any, file_column: str, file_values: Names, root: PathLike | None, doubles: str
    ) -> None:
        self._exact, self._file_column = keeps_doubles(doubles), file_column
        self._labels, folder = _load_labels(labels)
        require_known("file_column", [file_column], self._labels.schema.names)
        if not (columns := names("file_values", file_values)):
            raise ArgumentError(
                '`file_values` must name the columns to load, such as "x", "y", "z".'
            )
        dtype = np.float64 if self._exact else np.float32
        self._files = SampleFiles(folder if root is None else Resolver().one(root), columns, dtype)
        self.schema = self._labels.schema

    def open(self, columns: Sequence[str], shaped: Mapping[str, Shape]) -> Table:
        others = [name for name in columns if name != self._file_column]
        labels = self._labels.select(columns)
        stored = for_tensors(layout_for(labels.schema), self._exact)
        labels = labels.cast(stored.schema)
        profiles = profile_batches(labels.select(others).to_batches(), stored.select(others))
        parts = [Part(labels.num_rows, lambda _: iter(labels.to_batches()))]
        if len(others) == len(columns):
            return Table(Description(stored, profiles, labels.num_rows), parts, 64)
        shape = shaped.get(self._file_column) or (None, len(self._files.columns))
        files = replace(self._files, shape=shape)
        samples = pa.list_(pa.from_numpy_dtype(files.dtype))
        loaded = tuple(
            replace(column, type=samples) if column.name == self._file_column else column
            for column in stored.columns
        )
        first = files.load(labels[self._file_column][:8].to_pylist())
        return _SampleTable(
            Description(Layout(loaded), profiles, labels.num_rows),
            parts,
            first.nbytes / max(1, len(first)),
            shapes={self._file_column: shape},
            files=files,
            file_column=self._file_column,
        )

    def distinct(self, column: str) -> pa.Array:
        values = self._labels[column]
        return distinct_values(iter(values.chunks), logical_type(values.type, column))


def _load_labels(labels: Any) -> tuple[pa.Table, Location]:
    """Return the table, and the folder that its relative file names start from."""
    if not isinstance(labels, str | os.PathLike):
        schema, batches, _ = as_batches(labels)
        return pa.Table.from_batches(batches, schema), Resolver().one(".")
    files = ParquetFiles(labels)
    layout = files.layout(files.schema.names)
    table = pa.Table.from_batches(files.batches(layout, files.groups, _BATCH_BYTES), layout.schema)
    return table, Resolver().one(labels).parent
