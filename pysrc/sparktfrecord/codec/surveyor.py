"""Looks at every feature of records whose schema is unknown."""

from collections.abc import Callable, Collection

import numpy as np

from sparktfrecord.codec.buffers import fixed_width_values
from sparktfrecord.codec.from_wire import is_text
from sparktfrecord.codec.kernels.gather import (
    KIND,
    KINDS,
    MAX_COUNT,
    MIN_COUNT,
    PRESENT,
    REQUEST_COLUMNS,
)
from sparktfrecord.codec.kernels.keys import FEATURE_LISTS, NOT_FOUND
from sparktfrecord.codec.parser import Cells, Parser
from sparktfrecord.codec.records import Records
from sparktfrecord.schema.inference import FeatureSurvey, Survey
from sparktfrecord.schema.layout import Kind
from sparktfrecord.schema.profile import Extent, Profile, extent_of

# Names the file of a record, given its index in the run.
FileOf = Callable[[int], str]


class Surveyor:
    def __init__(self, read_feature_lists: bool, only: Collection[str] | None = None) -> None:
        """With `only`, other keys are noted but their values are not looked at."""
        self.survey = Survey()
        self._parser = Parser(read_feature_lists, discover=True)
        self._only = only

    def add(self, records: Records, file_of: FileOf, skipped: list[int] | None = None) -> None:
        for cells in self._parser.parse(records, skipped):
            self.survey.records += cells.rows
            requests = np.zeros((self._parser.slots, REQUEST_COLUMNS), np.int64)
            seen = []
            for (section, key), (slot, lengths_slot) in self._parser.routes.items():
                place = key, section == FEATURE_LISTS
                if (seen_feature := self.survey.features.get(place)) is None:
                    seen_feature = self.survey.features[place] = FeatureSurvey()
                if cells.tallies[slot][PRESENT] and (self._only is None or key in self._only):
                    seen.append((seen_feature, slot, lengths_slot))
                    if seen_feature.is_text and cells.tallies[slot][KINDS] == 1 << Kind.BYTES:
                        requests[slot, KIND] = Kind.BYTES
                    if lengths_slot != NOT_FOUND:
                        requests[lengths_slot, KIND] = Kind.INT64
            cells.gather(requests)
            for seen_feature, slot, lengths_slot in seen:
                _note(seen_feature, cells, slot, lengths_slot, file_of)


def _note(
    seen_feature: FeatureSurvey, cells: Cells, slot: int, lengths_slot: int, file_of: FileOf
) -> None:
    tally = cells.tallies[slot]
    for kind in Kind:
        if tally[KINDS] >> kind & 1 and kind not in seen_feature.kinds:
            seen_feature.kinds[kind] = file_of(cells.first_record_with(slot, kind))
    if seen_feature.is_text and tally[KINDS] == 1 << Kind.BYTES:
        seen_feature.is_text = is_text(cells.values(slot, Kind.BYTES))
    filled = tally[PRESENT] if tally[MIN_COUNT] else np.count_nonzero(cells.counts(slot))
    seen_feature.filled += int(filled)
    extents: list[Extent] = [(tally[MIN_COUNT], tally[MAX_COUNT])]
    if lengths_slot != NOT_FOUND:
        steps = cells.tallies[lengths_slot]
        lengths = fixed_width_values(cells.values(lengths_slot, Kind.INT64), np.int64)
        extents = [(steps[MIN_COUNT], steps[MAX_COUNT]), extent_of(lengths)]
    seen_feature.profile.add(Profile(tally[PRESENT], extents))
