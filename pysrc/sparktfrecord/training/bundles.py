"""Which tensors cross into TensorFlow as one array, since each array has a fixed cost."""

import math
from dataclasses import replace
from typing import Any

import pyarrow as pa

from sparktfrecord.training.plan import Plan, Tensor

# Past this, copying a value twice more costs more than making a Python object of it.
_LARGE_VALUE_BYTES = 4096


class Bundles:
    def __init__(self, plan: Plan) -> None:
        self.plan, features = plan, plan.features
        # Stacking one array by itself keeps its shape.
        self.has_matrix = plan.stacks and not (len(features) == 1 and features[0].shape)
        self.has_large_values = plan.table.row_bytes > _LARGE_VALUE_BYTES * len(plan.tensors)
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

    def _may_join(self, tensor: Tensor) -> bool:
        is_scalar = not tensor.shape and not pa.types.is_nested(tensor.column.type)
        is_large = self.has_large_values and tensor.type == pa.binary()
        return is_scalar and tensor.levels is None and not is_large
