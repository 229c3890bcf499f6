"""One task of the batch job: records in, a staged file of results and one of errors out."""

import json
import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from sparktfrecord.errors import (
    DataLossError,
    LimitError,
    ModelInputError,
    RecordError,
    SchemaError,
)
from sparktfrecord.predict.feeding import missing_values
from sparktfrecord.predict.inputs import Chunk, Reader, Reject
from sparktfrecord.predict.results import result_writer
from sparktfrecord.predict.scorer import Run, Scorer
from sparktfrecord.storage.locations import Location

_ERROR_BUFFER_BYTES = 1 << 16
# What one record can cause. Anything else is the job's own failure.
_RECORD_FAULTS = (RecordError, SchemaError, DataLossError, LimitError, ModelInputError)


@dataclass
class Outcome:
    # The name of its file in each staging folder.
    name: str
    results: int = 0
    errors: int = 0
    first_error: str = ""


@dataclass(frozen=True)
class Scoring:
    reader: Reader
    scorer: Scorer
    result_format: str
    result_staging: Location
    error_staging: Location

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema([*self.reader.keys, *self.scorer.schema])

    def run(self, runner: Any, task: list[Any], advance: Callable[[int], object]) -> Outcome:
        runner.load()
        outcome = Outcome(secrets.token_hex(12))
        results, errors = self.result_staging / outcome.name, self.error_staging / outcome.name
        with (
            results.explained("write"),
            results.create() as result_file,
            pa.BufferedOutputStream(errors.create(), _ERROR_BUFFER_BYTES) as error_file,
            result_writer(result_file, self.schema, self.result_format) as write,
        ):

            def reject(source: str, position: int, reason: str) -> None:
                line = json.dumps({"source": source, "position": position, "reason": reason})
                error_file.write(f"{line}\n".encode())
                outcome.errors += 1
                outcome.first_error = (
                    outcome.first_error or f"{source}, record {position}: {reason}"
                )

            for chunk in self.reader.chunks(task, self.scorer.columns, reject):
                scored = list(self._scored(runner, chunk, 0, chunk.records, reject))
                if any(scored):
                    batch = pa.concat_batches(scored)
                    write(batch)
                    outcome.results += len(batch)
                advance(chunk.records)
        return outcome

    def _scored(
        self, run: Run, chunk: Chunk, first: int, last: int, reject: Reject
    ) -> Iterator[pa.RecordBatch]:
        """Score records, halving any range that fails until each bad record stands alone."""
        try:
            batch, keys = chunk.load(first, last)
            outputs = self.scorer.score(run, batch)
        except _RECORD_FAULTS as fault:
            if last - first == 1:
                reject(*chunk.place(first), str(fault))
                return
        else:
            results = pa.record_batch(keys.columns + outputs, schema=self.schema)
            lacking = missing_values(self.scorer.feeds, batch)
            for row, name in sorted(lacking.items()):
                reject(*chunk.place(first + row), f'It has no value for "{name}".')
            yield results.take(np.delete(range(len(batch)), [*lacking])) if lacking else results
            return
        middle = (first + last) // 2
        yield from self._scored(run, chunk, first, middle, reject)
        yield from self._scored(run, chunk, middle, last, reject)
