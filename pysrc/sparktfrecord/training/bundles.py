"""What crosses into TensorFlow at once. Each call, and each array in it, has a fixed cost."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.buffers import bytes_and_offsets
from sparktfrecord.features.arrays import Columns, as_float32, as_matrix, as_numbers, one_array
from sparktfrecord.features.plan import Plan, Tensor
from sparktfrecord.schema.types import VECTOR
from sparktfrecord.training.epoch import worthwhile_bytes

# Past this, one more copy of a value costs more than handling it by itself.
_LARGE_VALUE_BYTES = 4096
_BLOCK_BYTES = 8 << 20
_MAX_BLOCK_ROWS = 1 << 14


class Bundles:
    def __init__(self, plan: Plan, batch_size: int) -> None:
        self.plan, row_bytes, features = plan, plan.source.row_bytes, plan.features
        # A sparse vector takes next to no room until it is made dense, as doubles.
        vectors = [
            one for one in plan.tensors if one.column.type == VECTOR and not one.column.sparse
        ]
        row_bytes = max(row_bytes, sum(8 * math.prod(one.inner_shape) for one in vectors))
        # Stacking one array by itself keeps its shape.
        self.has_matrix = plan.stacks and not (len(features) == 1 and features[0].shape)
        self.has_large_values = row_bytes > _LARGE_VALUE_BYTES * len(plan.tensors)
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
        rows = min(_MAX_BLOCK_ROWS, worthwhile_bytes(plan.source, _BLOCK_BYTES) / max(1, row_bytes))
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


def block_arrays(bundles: Bundles, block: pa.Table) -> list[np.ndarray]:
    """Return, for each bundle, its flat values and then the splits of each ragged level.

    Bytes take two arrays, their content and its offsets. A sparse vector's indices come last.
    """
    arrays: list[np.ndarray] = []
    plan, columns = bundles.plan, Columns(block, keeps_chunks=bundles.has_large_values)
    for members in bundles.members:
        is_stacked = plan.stacks and members == [0]
        if is_stacked and bundles.has_matrix:
            arrays.append(as_matrix(plan.features, columns, block.num_rows))
            continue
        tensors = plan.features if is_stacked else [bundles.outputs[at] for at in members]
        chunks, splits = columns.shaped(tensors)
        if chunks[0].type != pa.binary():
            numbers = as_numbers(chunks)
            arrays.append(as_float32(numbers, tensors[0].name) if is_stacked else numbers)
        else:
            content, offsets = bytes_and_offsets(one_array(chunks))
            arrays += [content[offsets[0] : offsets[-1]], offsets - offsets[0]]
        arrays += splits
        if tensors[0].sparse_size is not None:
            indices = [leaves[0].values for leaves in columns.leaves(tensors[0].column)]
            arrays.append(as_numbers(indices).astype(np.int64))
    return arrays
