"""What crosses into TensorFlow at once. Each call, and each array in it, has a fixed cost."""

import math
from dataclasses import replace
from typing import Any

import pyarrow as pa

from sparktfrecord.training.plan import Plan, Tensor

# Past this, one more copy of a value costs more than handling it by itself.
_LARGE_VALUE_BYTES = 4096
_BLOCK_BYTES = 8 << 20
_MAX_BLOCK_ROWS = 1 << 14


class Bundles:
    def __init__(self, plan: Plan, batch_size: int) -> None:
        self.plan, table, features = plan, plan.table, plan.features
        # Stacking one array by itself keeps its shape.
        self.has_matrix = plan.stacks and not (len(features) == 1 and features[0].shape)
        self.has_large_values = table.row_bytes > _LARGE_VALUE_BYTES * len(plan.tensors)
        if self.has_matrix:
            width = sum(math.prod(tensor.inner_shape) for tensor in features)
            features = [replace(features[0], type=pa.float32(), shape=(width,))]
        elif plan.stacks:
            features = [replace(features[0], type=pa.float32())]
        # What a batch holds: features, then any labels, then any weight.
        self.groups = [group for group in (features, plan.labels, plan.weights) if group]
        self.outputs = [tensor for group in self.groups for tensor in group]
        alike: dict[Any, list[int]] = {}
        for position, tensor in enumerate(self.outputs):
            key = (tensor.column.type, tensor.type, tensor.fill)
            alike.setdefault(key if self._may_join(tensor) else position, []).append(position)
        # For each bundle, the positions of its tensors in `outputs`.
        self.members = list(alike.values())
        rows = min(_MAX_BLOCK_ROWS, table.worthwhile(_BLOCK_BYTES) / max(1, table.row_bytes))
        # TensorFlow batches strings by moving them, where cutting a block would copy them.
        self.is_batched_late = any(map(self._has_large_strings, self.outputs)) and not any(
            tensor.ragged_rank for tensor in self.outputs
        )
        # A block is a whole number of these.
        self.unit_rows = 1 if self.is_batched_late else batch_size
        self.block_rows = self.unit_rows * max(1, int(rows // self.unit_rows))

    def _has_large_strings(self, tensor: Tensor) -> bool:
        return self.has_large_values and tensor.has_bytes

    def _may_join(self, tensor: Tensor) -> bool:
        is_scalar = not tensor.shape and not pa.types.is_nested(tensor.column.type)
        return is_scalar and tensor.levels is None and not self._has_large_strings(tensor)
