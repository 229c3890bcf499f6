"""A plan as a table for the console."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from sparktfrecord.features.options import LONGEST
from sparktfrecord.features.plan import Plan
from sparktfrecord.features.tensors import TYPE_NAMES, Output, Spec, Stack, Tensor
from sparktfrecord.features.values import as_column_values
from sparktfrecord.formatting import aligned, clipped

_MOST_LINES, _MOST_LEVELS, _VALUE_WIDTH = 40, 10, 24


def plan_text(plan: Plan) -> str:
    groups = {"feature": plan.features, "label": plan.labels, "weight": plan.weights}
    rows = [("tensor", "role", "type", "shape", "steps")]
    for role, group in groups.items():
        own = [row for output in group for row in _rows(output, role)]
        rows += own[:_MOST_LINES]
        if len(own) > _MOST_LINES:
            rows.append((f"and {len(own) - _MOST_LINES:,} more", "", "", "", ""))
    return "\n".join(aligned(rows))


def shape_text(spec: Spec) -> str:
    if spec.sparse_size is not None:
        return f"[batch, {spec.sparse_size}] sparse"
    varying = LONGEST if spec.is_padded else "ragged"
    return f"[{', '.join(['batch', *(str(size or varying) for size in spec.shape)])}]"


def _rows(output: Output, role: str) -> Iterator[tuple[str, str, str, str, str]]:
    spec = output.spec
    own_steps = "" if isinstance(output, Stack) else "; ".join(steps(output))
    yield output.name, role, TYPE_NAMES[spec.type], shape_text(spec), own_steps
    for member in output.members if isinstance(output, Stack) else ():
        width = str(member.spec.inner_shape) if member.shape else ""
        yield f"  {member.name}", "", "", width, "; ".join(steps(member))


def steps(tensor: Tensor) -> Iterator[str]:
    """Say what is done to a tensor's values, beyond giving them a type and a shape."""
    if decoding := tensor.decoding:
        yield f"decoded as {decoding}" + ", resized" * decoding.resizes
    if tensor.fill is not None:
        fill = as_column_values(pa.array([tensor.fill]), tensor.feature.type)[0].as_py()
        yield f"missing is {_shown(fill)}" + f" ({tensor.imputation})" * bool(tensor.imputation)
    if vocabulary := tensor.vocabulary:
        yield f"{vocabulary.size:,} ids" + " by hashing" * bool(vocabulary.buckets)
    if (scaling := tensor.scaling) and len(scaling.means) == 1:
        yield f"normalized from mean {scaling.means[0]:.4g}, sd {scaling.deviations[0]:.4g}"
    elif scaling:
        yield "normalized by position"
    if tensor.is_padded and isinstance(tensor.pad, int):
        yield f"padded or cut to its {'last' if tensor.keeps_end else 'first'} {tensor.pad}"
    elif tensor.is_padded:
        yield "padded to its batch's longest"
    if levels := tensor.levels:
        pairs = zip(
            levels.numbers[:_MOST_LEVELS].tolist(), levels.names or levels.given, strict=False
        )
        more = len(levels.given) - _MOST_LEVELS
        shown = ", ".join(f"{number} = {_shown(level)}" for number, level in pairs)
        yield f"levels {shown}" + f" and {more:,} more" * (more > 0)


def _shown(value: Any) -> str:
    value = value.decode(errors="replace") if isinstance(value, bytes) else value
    if isinstance(value, str):
        return f'"{clipped(value, _VALUE_WIDTH)}"'
    return f"{value:.4g}" if isinstance(value, float) else str(value)
