"""A plan at scoring time: a table's columns in, a column for each of the plan's tensors out."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from sparktfrecord.codec.buffers import list_array, validity
from sparktfrecord.codec.flatten import flatten
from sparktfrecord.features.arrays import Columns, Values
from sparktfrecord.features.plan import Plan
from sparktfrecord.features.tensors import Spec, Tensor
from sparktfrecord.schema.layout import Column


def features_for_scoring(plan: Plan, used: Collection[str] | None = None) -> Plan:
    """Leave out the labels, and the features that are not `used`. A model takes no sparse ones."""

    def dense(tensor: Tensor) -> Tensor:
        if tensor.sparse_size is None:
            return tensor
        column, shape = replace(tensor.column, sparse=False), (tensor.sparse_size,)
        return replace(tensor, column=column, position=0, shape=shape, sparse_size=None)

    features = tuple(one for one in plan.features if used is None or one.name in used)
    return replace(plan, features=features, labels=(), weights=()).changed(dense)


def prepared_schema(plan: Plan) -> pa.Schema:
    """Arrays are flat. A model's input gives them their shape again."""
    specs = (output.spec for output in plan.features)
    return pa.schema(
        (one.name, pa.list_(_widened(one)) if one.shape else _widened(one)) for one in specs
    )


def _widened(spec: Spec) -> pa.DataType:
    return pa.float32() if spec.type == pa.float16() else spec.type


@dataclass(frozen=True)
class Preparation:
    # This plan has only features, and reads the columns of the table.
    plan: Plan

    @property
    def columns(self) -> list[str]:
        return [column.name for column in self.plan.columns]

    @cached_property
    def _schema(self) -> pa.Schema:
        return prepared_schema(self.plan)

    def gaps(self, batch: pa.RecordBatch) -> dict[str, np.ndarray]:
        """Return which rows have each feature that has missing values and no step to fill them."""
        required = (one for one in self.plan.tensors if not one.takes_missing)
        masks = {one.name: _present(batch.column(one.column.name), one) for one in required}
        return {name: mask for name, mask in masks.items() if mask is not None}

    def prepared(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = Columns(pa.Table.from_batches([batch]), self.plan.batch_size, least_rows=1)
        arrays = [_column(columns.values(one), one.spec, len(batch)) for one in self.plan.features]
        return pa.record_batch(arrays, schema=self._schema)


def _present(array: pa.Array, tensor: Tensor) -> np.ndarray | None:
    column: Column = tensor.column
    if tensor.name == column.name or array.type == pa.null():
        return validity(array)
    return list(flatten(array, column))[tensor.position].present


def _column(values: Values, spec: Spec, rows: int) -> pa.Array:
    flat = (
        values.flat
        if isinstance(values.flat, pa.Array)
        else pa.array(values.flat).cast(_widened(spec))
    )
    if not spec.shape:
        return flat
    starts = np.arange(rows + 1)
    for splits in values.splits:
        starts = splits[starts]
    return list_array(starts * math.prod(spec.inner_shape), flat, None)
