"""Arrow batches in, a column for each model output out. Spark and the batch job share this."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.buffers import list_array, numpy_type
from sparktfrecord.codec.vectors import BatchTooLarge
from sparktfrecord.errors import ModelError
from sparktfrecord.features.arrays import one_array
from sparktfrecord.predict.binding import Feed
from sparktfrecord.predict.classes import Classes
from sparktfrecord.predict.feeding import gaps_in, tensor_groups
from sparktfrecord.predict.preparation import Preparation
from sparktfrecord.predict.signature import Port, Signature
from sparktfrecord.schema.spark_types import nearest_spark_type

RunModel = Callable[[list[np.ndarray]], list[np.ndarray]]

_INPUT_BYTES = 4 << 20
_MIN_ROWS, _USUAL_ROWS, _MAX_ROWS = 16, 2048, 16_384
# A narrow model takes more rows at once, while one layer's values still fit the cache.
_LAYER_VALUES = 1 << 19


@dataclass(frozen=True)
class Scorer:
    signature: Signature
    feeds: list[Feed]
    batch_size: int | None = None
    # Whether an output of shape [batch, 1] is a number, and not an array of one.
    squeezes: bool = True
    # With a plan, the feeds take its tensors and not the table's columns.
    preparation: Preparation | None = None
    classes: tuple[Classes, ...] = ()

    @cached_property
    def schema(self) -> pa.Schema:
        own = [pa.field(port.name, self._output_type(port)) for port in self.signature.outputs]
        schema = pa.schema(own + [field for one in self.classes for field in one.fields])
        if twice := [name for name in schema.names if schema.get_field_index(name) < 0]:
            raise ModelError(f'The model has an output "{twice[0]}", as its classes do. Rename it.')
        return schema

    @property
    def columns(self) -> list[str]:
        if self.preparation:
            return self.preparation.columns
        return list(dict.fromkeys(column.name for feed in self.feeds for column in feed.columns))

    def gaps(self, batch: pa.RecordBatch) -> dict[str, np.ndarray]:
        """Return which rows have each value that is needed and that some rows lack."""
        return self.preparation.gaps(batch) if self.preparation else gaps_in(self.feeds, batch)

    def score(self, run: RunModel, batch: pa.RecordBatch) -> list[pa.Array]:
        """A row that lacks a value the model needs gets nulls."""
        try:
            return self._score(run, batch)
        except BatchTooLarge:
            halves = (batch[: len(batch) // 2], batch[len(batch) // 2 :])
            pairs = zip(*(self.score(run, half) for half in halves), strict=True)
            return [pa.concat_arrays(pair) for pair in pairs]

    def _score(self, run: RunModel, batch: pa.RecordBatch) -> list[pa.Array]:
        gaps = self.gaps(batch)
        present = np.logical_and.reduce(list(gaps.values())) if gaps else None
        numbers = np.arange(len(batch)) if present is None else np.flatnonzero(present)
        if not len(numbers):
            return [pa.nulls(len(batch), field.type) for field in self.schema]
        complete = batch if present is None else batch.take(numbers)
        given = self.preparation.prepared(complete) if self.preparation else complete
        order, groups = tensor_groups(self.feeds, given)
        steps = [step for tensors in groups for step in self._run_in_steps(run, tensors)]
        pieces = [
            self._columns([np.concatenate(parts) for parts in zip(*alike, strict=True)])
            for _, alike in groupby(steps, lambda step: [one.shape[1:] for one in step])
        ]
        outputs = [one_array(list(parts)) for parts in zip(*pieces, strict=True)]
        if present is None and order is None:
            return outputs
        places = np.full(len(batch), -1)
        places[numbers if order is None else numbers[order]] = np.arange(len(numbers))
        return [output.take(pa.array(places, mask=places < 0)) for output in outputs]

    def _run_in_steps(self, run: RunModel, tensors: list[np.ndarray]) -> Iterator[list[np.ndarray]]:
        rows, fixed = len(tensors[0]), self.signature.fixed_batch_size
        row_bytes = max(1, sum(tensor.nbytes for tensor in tensors) // rows)
        most = min(
            _MAX_ROWS,
            max(_USUAL_ROWS, _LAYER_VALUES // (self.signature.widest_layer or _LAYER_VALUES)),
        )
        step = fixed or self.batch_size or min(most, max(_MIN_ROWS, _INPUT_BYTES // row_bytes))
        for start in range(0, rows, step):
            given = [tensor[start : start + step] for tensor in tensors]
            wanted = len(given[0])
            if fixed and wanted < fixed:
                given = [tensor[np.minimum(np.arange(fixed), wanted - 1)] for tensor in given]
            outputs = run(given)
            for port, output in zip(self.signature.outputs, outputs, strict=True):
                if np.shape(output)[:1] != (len(given[0]),):
                    raise ModelError(
                        f'The model gave "{port.name}" the shape {list(np.shape(output))} for '
                        f"{len(given[0])} rows, so its values cannot be matched to rows. Use a "
                        "signature with a result for each row."
                    )
            yield [output[:wanted] for output in outputs]

    def _columns(self, outputs: list[np.ndarray]) -> list[pa.Array]:
        own = map(self._column, self.signature.outputs, outputs)
        return [
            *own,
            *(array for one in self.classes for array in one.columns(outputs[one.position])),
        ]

    def _depth(self, port: Port) -> int:
        if port.shape is None:
            return 1
        return 0 if self.squeezes and port.shape[1:] == (1,) else len(port.shape) - 1

    def _output_type(self, port: Port) -> pa.DataType:
        is_text = port.type == pa.binary() and not port.name.endswith("_bytes")
        data_type = pa.string() if is_text else nearest_spark_type(port.type, port.name)
        for _ in range(self._depth(port)):
            data_type = pa.list_(data_type)
        return data_type

    def _column(self, port: Port, tensor: np.ndarray) -> pa.Array:
        rows, depth, data_type = len(tensor), self._depth(port), self.schema.field(port.name).type
        shape = (rows, tensor.size // rows) if port.shape is None else tensor.shape
        for _ in range(depth):
            data_type = data_type.value_type
        flat: np.ndarray = tensor.ravel().astype(numpy_type(port.type), copy=False)
        try:
            values = pa.array(flat, port.type).cast(data_type)
        except pa.ArrowInvalid as error:
            raise ModelError(
                f'The model\'s output "{port.name}" is not {data_type}: {error}. '
                'To get strings as bytes, end the output\'s name in "_bytes".'
            ) from None
        for level in range(depth, 0, -1):
            values = list_array(
                np.arange(math.prod(shape[:level]) + 1) * shape[level], values, None
            )
        return values
