"""Writing results as JSON Lines, CSV, Parquet or Examples, and publishing them."""

import base64
import contextlib
import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from sparktfrecord.codec.buffers import bytes_and_offsets
from sparktfrecord.codec.encoder import Encoder
from sparktfrecord.errors import PathError
from sparktfrecord.files.locations import Location
from sparktfrecord.schema.layout import layout_for
from sparktfrecord.tfrecord.transaction import Transaction

JSON, CSV, PARQUET, TFRECORD = RESULT_FORMATS = ("json", "csv", "parquet", "tfrecord")
RESULT_SUFFIXES = {JSON: "", CSV: ".csv", PARQUET: ".parquet", TFRECORD: ".tfrecord"}

_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
# A spreadsheet would run such a cell. A plain number is harmless.
_FORMULA = r"^[=+\-@\t\r]"
_NUMBER = r"^[+-]?[0-9.]+$"


@contextlib.contextmanager
def result_writer(
    file: pa.NativeFile, schema: pa.Schema, result_format: str, escapes_formulas: bool
) -> Iterator[Callable[[pa.RecordBatch], object]]:
    if result_format == PARQUET:
        with pq.ParquetWriter(file, schema, write_page_checksum=True) as writer:
            yield writer.write_batch
    elif result_format == TFRECORD:
        encoder = Encoder(layout_for(schema), unchecked_columns=schema.names)
        yield lambda batch: [file.write(records.framed_bytes) for records in encoder.encode(batch)]
    else:
        render = json_lines if result_format == JSON else partial(csv_rows, escapes_formulas)
        yield lambda batch: file.write(render(batch))


def json_lines(batch: pa.RecordBatch) -> memoryview:
    pieces: list[Any] = []
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        pieces += [
            f"{', ' if pieces else '{'}{json.dumps(name, ensure_ascii=False)}: ",
            json_values(column),
        ]
    content, offsets = bytes_and_offsets(pc.binary_join_element_wise(*pieces or ["{"], "}\n", ""))
    return content[offsets[0] : offsets[-1]].data


def csv_rows(escapes_formulas: bool, batch: pa.RecordBatch) -> bytes:
    cells = pa.record_batch(
        [_cells(column, escapes_formulas) for column in batch.columns], batch.schema.names
    )
    text = io.BytesIO()
    pyarrow.csv.write_csv(cells, text, pyarrow.csv.WriteOptions(include_header=False))
    return text.getvalue()


def csv_header(schema: pa.Schema, escapes_formulas: bool) -> bytes:
    return csv_rows(
        escapes_formulas, pa.record_batch([[name] for name in schema.names], schema.names)
    )


def json_values(values: pa.Array) -> pa.Array:
    """Render each value. Arrow does numbers and their arrays with no Python loop."""
    data_type = values.type
    if pa.types.is_list(data_type):
        offsets = pc.subtract(values.offsets, values.offsets[0])
        items = values.values[values.offsets[0].as_py() : values.offsets[-1].as_py()]
        lists = pa.ListArray.from_arrays(offsets, json_values(items), mask=values.is_null())
        return pc.binary_join_element_wise("[", pc.binary_join(lists, ", "), "]", "").fill_null(
            "null"
        )
    if pa.types.is_primitive(data_type) and not pa.types.is_temporal(data_type):
        text = values.cast(pa.string()).fill_null("null")
        if pa.types.is_floating(data_type) and not pc.all(pc.is_finite(values)).as_py():
            return pa.array([_NOT_FINITE.get(one, one) for one in text.to_pylist()], pa.string())
        return text
    return pa.array(
        [json.dumps(one, ensure_ascii=False, default=_plain) for one in values.to_pylist()],
        pa.string(),
    )


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return {"b64": base64.b64encode(value).decode()}
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def _cells(values: pa.Array, escapes_formulas: bool) -> pa.Array:
    if pa.types.is_nested(values.type) or values.type == pa.binary():
        return json_values(values)
    if values.type != pa.string() and not pa.types.is_dictionary(values.type):
        return values
    text = values.cast(pa.string())
    if not escapes_formulas:
        return text
    is_formula = pc.and_not(*(pc.match_substring_regex(text, one) for one in (_FORMULA, _NUMBER)))
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)


class ShardedOutput(Transaction):
    """Files named `<prefix>-00000-of-0000N`, which replace an earlier run's all together."""

    def __init__(self, prefix: Location, suffix: str = "") -> None:
        super().__init__(prefix, is_folder=False)
        self._suffix = suffix
        self._own_name = re.compile(
            rf"{re.escape(prefix.name)}(-\d{{5,}}-of-\d{{5,}}(\.csv|\.parquet|\.tfrecord)?|_header\.csv)"
        )

    def would_replace(self, file: Location) -> bool:
        return file.parent == self.folder and bool(self._own_name.fullmatch(file.name))

    def publish(
        self,
        staged: Sequence[str],
        header: bytes | None = None,
        before_commit: Callable[[], object] | None = None,
    ) -> list[str]:
        """Return the shards' paths."""
        if not set(staged) <= self.staged_sizes().keys():
            raise PathError(
                f"Files that tasks wrote for {self.target} are missing, so none was published. "
                "Executors and the driver must share that storage."
            )
        prefix = self.target.name
        files = {
            f"{prefix}-{index:05}-of-{len(staged):05}{self._suffix}": name
            for index, name in enumerate(staged)
        }
        paths = [str(self.folder / name) for name in files]
        if header is not None:
            (self.staging / "header").write_bytes(header)
            files[f"{prefix}_header.csv"] = "header"
        with self.turn() as names:
            old = [name for name in names if self._own_name.fullmatch(name)]
            self.commit_in_place(files, old, before_commit=before_commit)
        return paths
