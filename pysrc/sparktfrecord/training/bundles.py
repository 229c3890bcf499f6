"""What crosses into TensorFlow at once. Each call, and each array in it, has a fixed cost."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.buffers import bytes_and_offsets
from sparktfrecord.features.arrays import Columns, Values, treatment
from sparktfrecord.features.plan import Plan
from sparktfrecord.features.tensors import Output, Tensor
from sparktfrecord.sources.source import Source
from sparktfrecord.training.epoch import worthwhile_bytes

# Past this, one more copy of a value costs more than handling it by itself.
_LARGE_VALUE_BYTES = 4096
_BLOCK_BYTES = 8 << 20
_MAX_BLOCK_ROWS = 1 << 14


class Bundles:
    def __init__(self, plan: Plan, source: Source, batch_size: int) -> None:
        self.plan, self.batch_size = plan, batch_size
        # What a batch holds: features, then any labels, then any weight.
        self.groups = [group for group in (plan.features, plan.labels, plan.weights) if group]
        self.specs = [output.spec for output in plan.outputs]
        # Padding, one-hot rows and sparse vectors take next to no room until they are made.
        made_bytes = sum(4 * math.prod(one.inner_shape) for one in self.specs if one.shape)
        row_bytes = max(source.row_bytes, made_bytes)
        self.has_large_values = row_bytes > _LARGE_VALUE_BYTES * len(plan.tensors)
        by_type: dict[Any, dict[Any, list[int]]] = {}
        for position, output in enumerate(plan.outputs):
            if isinstance(output, Tensor) and self._may_join(output):
                alike = by_type.setdefault(output.spec.type, {})
                alike.setdefault(treatment(output), []).append(position)
            else:
                by_type[position] = {None: [position]}
        # For each bundle, the positions of its tensors in `specs`.
        self.members = [
            [at for some in alike.values() for at in some] for alike in by_type.values()
        ]
        rows = min(_MAX_BLOCK_ROWS, worthwhile_bytes(source, _BLOCK_BYTES) / max(1, row_bytes))
        # TensorFlow batches strings by moving them, where cutting a block would copy them.
        self.is_batched_late = any(map(self._has_large_strings, plan.outputs)) and not any(
            spec.ragged_rank for spec in self.specs
        )
        # A block is a whole number of these.
        self.unit_rows = 1 if self.is_batched_late else batch_size
        self.block_rows = self.unit_rows * max(1, int(rows // self.unit_rows))

    def _has_large_strings(self, output: Output) -> bool:
        return self.has_large_values and output.spec.has_bytes

    def _may_join(self, tensor: Tensor) -> bool:
        return not tensor.spec.shape and not self._has_large_strings(tensor)


def block_arrays(bundles: Bundles, block: pa.Table) -> list[np.ndarray]:
    """Return, for each bundle, its flat values and then the splits of each ragged level.

    Bytes take two arrays, their content and its offsets. A sparse vector's indices come last.
    """
    arrays: list[np.ndarray] = []
    outputs: Any = bundles.plan.outputs
    columns = Columns(block, bundles.batch_size, bundles.unit_rows, bundles.has_large_values)
    for members in bundles.members:
        if len(members) == 1:
            values = columns.values(outputs[members[0]])
        else:
            values = Values(columns.end_to_end([outputs[at] for at in members]))
        if isinstance(values.flat, pa.Array):
            content, offsets = bytes_and_offsets(values.flat)
            arrays += [content[offsets[0] : offsets[-1]], offsets - offsets[0]]
        else:
            arrays.append(values.flat)
        arrays += values.splits if values.indices is None else [*values.splits, values.indices]
    return arrays
