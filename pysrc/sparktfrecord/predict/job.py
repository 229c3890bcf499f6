"""One task of the batch job: records in, a staged file of results and one of errors out."""

import json
import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.batches import rebatch
from sparktfrecord.files.locations import Location
from sparktfrecord.files.splits import Split
from sparktfrecord.predict.results import result_writer
from sparktfrecord.predict.scorer import RunModel, Scorer
from sparktfrecord.sources.source import BATCH_BYTES, Reject, Source, isolating

_ERROR_BUFFER_BYTES = 1 << 16


@dataclass
class Outcome:
    # The name of its file in each staging folder.
    name: str
    results: int = 0
    errors: int = 0
    first_error: str = ""


@dataclass(frozen=True)
class Scoring:
    source: Source
    # For each key, its column in the source.
    keys: dict[str, str]
    scorer: Scorer
    result_format: str
    escapes_formulas: bool
    result_staging: Location
    error_staging: Location

    @cached_property
    def schema(self) -> pa.Schema:
        keys = [
            self.source.schema.field(column).with_name(key) for key, column in self.keys.items()
        ]
        return pa.schema([*keys, *self.scorer.schema])

    def run(self, runner: Any, task: list[Split], advance: Callable[[int], object]) -> Outcome:
        runner.load()
        outcome = Outcome(secrets.token_hex(12))
        results, errors = self.result_staging / outcome.name, self.error_staging / outcome.name
        with (
            results.explained("write"),
            results.create() as result_file,
            pa.BufferedOutputStream(errors.create(), _ERROR_BUFFER_BYTES) as error_file,
            result_writer(
                result_file, self.schema, self.result_format, self.escapes_formulas
            ) as write,
        ):

            def reject(source: str, position: int, reason: str) -> None:
                line = json.dumps({"source": source, "position": position, "reason": reason})
                error_file.write(f"{line}\n".encode())
                outcome.errors += 1
                outcome.first_error = (
                    outcome.first_error or f"{source}, record {position}: {reason}"
                )

            for batch in rebatch(self._results(runner, task, reject, advance), BATCH_BYTES):
                write(batch)
                outcome.results += len(batch)
        return outcome

    def _results(
        self, run: RunModel, task: list[Split], reject: Reject, advance: Callable[[int], object]
    ) -> Iterator[pa.RecordBatch]:
        def score(batch: pa.RecordBatch, first: int, last: int) -> tuple[pa.RecordBatch, list[Any]]:
            return batch[first:last], self.scorer.score(run, batch[first:last])

        for batch, in_batch in self.source.read_located(task, reject):
            scored = isolating(partial(score, batch), len(batch), in_batch, reject)
            for (rows, outputs), locate in scored:
                keys = [rows.column(column) for column in self.keys.values()]
                results = pa.record_batch(keys + outputs, schema=self.schema)
                gaps = reversed(self.scorer.gaps(rows).items())
                lacking = {row: name for name, has in gaps for row in np.flatnonzero(~has).tolist()}
                for row, name in sorted(lacking.items()):
                    reject(*locate(row), f'It has no value for "{name}".')
                yield results.take(np.delete(range(len(rows)), [*lacking])) if lacking else results
            advance(len(batch))
