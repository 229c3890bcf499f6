"""What is converted at once. Each block, and each array in it, has a fixed cost."""

import math
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from sparktfrecord.features.arrays import Columns, Values, treatment
from sparktfrecord.features.plan import Plan
from sparktfrecord.features.tensors import Output, Spec, Tensor
from sparktfrecord.sources.source import Source

# Past this, one more copy of a value costs more than handling it by itself.
_LARGE_VALUE_BYTES = 4096
_BLOCK_BYTES = 8 << 20
_MAX_BLOCK_ROWS = 1 << 14


class Bundles:
    def __init__(self, plan: Plan, source: Source, batch_size: int, may_batch_late: bool) -> None:
        self.plan, self.batch_size = plan, batch_size
        groups = [group for group in (plan.features, plan.labels, plan.weights) if group]
        # The keys of each part of a batch, or None where that is one tensor.
        self._keys = [
            None if len(group) == 1 and (at or plan.is_bare) else [one.name for one in group]
            for at, group in enumerate(groups)
        ]
        self.specs = [output.spec for output in plan.outputs]
        # Padding, one-hot rows and sparse vectors take next to no room until they are made.
        made_bytes = sum(map(_made_bytes, self.specs))
        row_bytes = max(source.row_bytes, made_bytes)
        self.has_large_values = row_bytes > _LARGE_VALUE_BYTES * len(plan.tensors)
        by_type: dict[Any, dict[Any, list[int]]] = {}
        for position, output in enumerate(plan.outputs):
            if isinstance(output, Tensor) and self._may_join(output):
                alike = by_type.setdefault(output.spec.type, {})
                alike.setdefault(treatment(output), []).append(position)
            else:
                by_type[position] = {None: [position]}
        # For each bundle, this has the positions of its tensors in `specs`.
        self.members = [
            [at for some in alike.values() for at in some] for alike in by_type.values()
        ]
        self.block_bytes = source.worthwhile_bytes(_BLOCK_BYTES)
        rows = min(_MAX_BLOCK_ROWS, self.block_bytes / max(1, row_bytes))
        # TensorFlow batches strings by moving them, where cutting a block would copy them.
        has_large_strings = may_batch_late and any(map(self._has_large_strings, plan.outputs))
        self.is_batched_late = has_large_strings and not any(one.ragged_rank for one in self.specs)
        # A block is a whole number of these.
        self.unit_rows = 1 if self.is_batched_late else batch_size
        self.block_rows = self.unit_rows * max(1, int(rows // self.unit_rows))

    def values(self, block: pa.Table) -> list[Values]:
        """Apply the plan, and return each bundle's values."""
        outputs: Any = self.plan.outputs
        columns = Columns(block, self.batch_size, self.unit_rows, self.has_large_values)
        return [
            columns.values(outputs[members[0]])
            if len(members) == 1
            else Values(columns.end_to_end([outputs[at] for at in members]))
            for members in self.members
        ]

    def structured(self, tensors: Iterable[Any]) -> Any:
        """Arrange as Keras takes it: features, then any label, then any weight."""
        remaining = iter(tensors)
        groups = [
            next(remaining) if names is None else dict(zip(names, remaining, strict=False))
            for names in self._keys
        ]
        return tuple(groups) if len(groups) > 1 else groups[0]

    def _has_large_strings(self, output: Output) -> bool:
        return self.has_large_values and output.spec.has_bytes

    def _may_join(self, tensor: Tensor) -> bool:
        return not tensor.spec.shape and not self._has_large_strings(tensor)


def _made_bytes(spec: Spec) -> int:
    item_bytes = 4 if spec.has_bytes else min(4, spec.type.bit_width // 8)
    return item_bytes * math.prod(spec.inner_shape) if spec.shape else 0
