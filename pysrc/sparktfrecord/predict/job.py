"""One task of the batch job: records in, a staged file of results and one of errors out."""

import io
import json
import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.batches import byte_size, rebatch
from sparktfrecord.files.locations import Location
from sparktfrecord.files.splits import Split
from sparktfrecord.predict.results import result_writer
from sparktfrecord.predict.scorer import RunModel, Scorer
from sparktfrecord.sources.source import BATCH_BYTES, Locate, Reject, Source, in_parts, isolating

_ERROR_BUFFER_BYTES = 1 << 16
_ERROR_LINE = b'{"source": %b, "position": %d, "reason": %b}\n'
_ROWS_AT_ONCE = 1 << 15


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
            errors.create() as unbuffered,
            io.BufferedWriter(unbuffered, _ERROR_BUFFER_BYTES) as error_file,
            result_writer(
                result_file, self.schema, self.result_format, self.escapes_formulas
            ) as write,
        ):

            def reject(source: str, position: int, reason: str) -> None:
                error_file.write(_ERROR_LINE % (_quoted(source), position, _quoted(reason)))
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
        """Batches of which few columns are left are joined, as rows of a length run together."""
        held: list[tuple[pa.RecordBatch, Locate]] = []
        scored: list[pa.RecordBatch] = []
        size = rows = 0

        def score_held() -> None:
            nonlocal size, rows
            if held:
                batches, locators = zip(*held, strict=True)
                starts = list(accumulate(map(len, batches), initial=0))
                batch = pa.concat_batches(batches) if len(batches) > 1 else batches[0]
                held[:], size, rows = [], 0, 0
                scored.extend(self._scored(run, batch, in_parts(starts, locators), reject))
                advance(len(batch))

        def reject_in_order(source: str, position: int, reason: str) -> None:
            score_held()
            reject(source, position, reason)

        for batch, locate in self.source.read_located(task, reject_in_order):
            held.append((batch, locate))
            size, rows = size + byte_size(batch), rows + len(batch)
            if size > BATCH_BYTES // 2 or rows > _ROWS_AT_ONCE:
                score_held()
            while scored:
                yield scored.pop(0)
        score_held()
        yield from scored

    def _scored(
        self, run: RunModel, batch: pa.RecordBatch, in_batch: Locate, reject: Reject
    ) -> Iterator[pa.RecordBatch]:
        def score(first: int, last: int) -> tuple[pa.RecordBatch, list[Any]]:
            return batch[first:last], self.scorer.score(run, batch[first:last])

        for (rows, outputs), locate in isolating(score, len(batch), in_batch, reject):
            keys = [rows.column(column) for column in self.keys.values()]
            results = pa.record_batch(keys + outputs, schema=self.schema)
            lacking: dict[int, str] = {}
            for name, has in reversed(self.scorer.gaps(rows).items()):
                reason = f'It has no value for "{name}".'
                lacking |= dict.fromkeys(np.flatnonzero(~has).tolist(), reason)
            for row in sorted(lacking):
                reject(*locate(row), lacking[row])
            yield results.take(np.delete(np.arange(len(rows)), [*lacking])) if lacking else results


@lru_cache(64)
def _quoted(text: str) -> bytes:
    return json.dumps(text).encode()
