"""A model's scores as the classes of a label, in the columns that sparklyr's `ml_predict()` has."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sparktfrecord.arguments import match_name
from sparktfrecord.errors import ModelError, TFRecordWarning
from sparktfrecord.features.plan import Plan, legal_names, members_of
from sparktfrecord.features.tensors import Tensor
from sparktfrecord.features.values import as_column_values
from sparktfrecord.predict.signature import Port
from sparktfrecord.schema.spark_types import nearest_spark_type

# Spark slows down with a column for each of more levels. The model's own output still has all.
_MAX_PROBABILITY_COLUMNS = 1000
# Half precision strays this far past 0 and 1.
_TOLERANCE = 1e-2


@dataclass(frozen=True)
class Classes:
    # Which of the model's outputs has the scores.
    position: int
    port: Port
    # The level that each class stands for; null where a dict of levels skips that number.
    levels: pa.Array
    label_column: str
    # For each column of probabilities, its class.
    probability_columns: dict[str, int]

    @property
    def fields(self) -> list[pa.Field]:
        probabilities = (pa.field(name, pa.float32()) for name in self.probability_columns)
        return [pa.field(self.label_column, self.levels.type), *probabilities]

    def columns(self, scores: np.ndarray) -> list[pa.Array]:
        """A row with a score that is NaN has no class."""
        probabilities = self._probabilities(scores.reshape(len(scores), -1).astype(np.float64))
        is_nan = np.isnan(probabilities).any(1)
        chosen = pa.array(probabilities.argmax(1), mask=is_nan if is_nan.any() else None)
        by_class = probabilities.T[list(self.probability_columns.values())].astype(np.float32, "C")
        return [self.levels.take(chosen), *map(pa.array, by_class)]

    def _probabilities(self, scores: np.ndarray) -> np.ndarray:
        is_binary = scores.shape[1] < len(self.levels)
        if self.port.is_probability:
            if (np.abs(scores - 0.5) > 0.5 + _TOLERANCE).any():
                raise ModelError(
                    f'The model\'s output "{self.port.name}" comes from a softmax or a sigmoid, '
                    "but is no probability. End the model with that layer, or with its logits."
                )
            return np.hstack([1 - scores, scores]) if is_binary else scores
        logits = np.hstack([np.zeros_like(scores), scores]) if is_binary else scores
        with np.errstate(invalid="ignore"):
            powers = np.exp(logits - logits.max(1, keepdims=True))
        return powers / powers.sum(1, keepdims=True)


def classes_for(plan: Plan, outputs: Sequence[Port]) -> list[Classes]:
    """Pair each label that has levels with the output of its name, or the only one that fits."""
    labels, found = members_of(plan.labels), []
    for label in labels:
        if label.levels is None or label.shape:
            continue
        fitting = {port.name: port for port in outputs if _fits(port, label.levels.classes)}
        name = match_name(label.name, fitting)
        if name is None and len(fitting) == len(labels) == 1:
            (name,) = fitting
        if name is not None:
            found.append(_classes(label, outputs.index(fitting[name]), fitting[name], len(labels)))
        else:
            warnings.warn(
                f'The results have no classes for "{label.name}". For those, the model needs one '
                f"output of {label.levels.classes} scores, or among several one of that name.",
                TFRecordWarning,
                stacklevel=5,
            )
    return found


def _fits(port: Port, classes: int) -> bool:
    if port.shape is None or not pa.types.is_floating(port.type):
        return False
    sizes = [size for size in port.shape[1:] if size != 1]
    return sizes == [classes] or (not sizes and classes <= 2)


def _classes(label: Tensor, position: int, port: Port, labels: int) -> Classes:
    assert label.levels is not None
    values = as_column_values(label.levels.lookup.known, label.feature.type)
    if label.feature.type == pa.binary():  # Other tools' files do not say that bytes are text.
        values = as_column_values(values, pa.string())
    values = pa.array(label.levels.names) if label.levels.names else values
    values = values.cast(nearest_spark_type(values.type, label.name))
    # Where several levels have one number, the first of them names the class.
    numbers, firsts = np.unique(label.levels.numbers, return_index=True)
    places = np.full(label.levels.classes, -1)
    places[numbers] = firsts
    own = f"{label.name}_" if labels > 1 else ""
    shown = values.take(firsts).to_pylist() if len(firsts) <= _MAX_PROBABILITY_COLUMNS else []
    names = legal_names([f"probability_{own}{_spelled(level)}" for level in shown], "[`\0]")
    return Classes(
        position,
        port,
        values.take(pa.array(places, mask=places < 0)),
        f"predicted_{label.name if labels > 1 else 'label'}",
        dict(zip(names, numbers.tolist(), strict=False)),
    )


def _spelled(level: object) -> str:
    if isinstance(level, bool):
        return str(level).lower()
    if isinstance(level, bytes):
        return level.hex()
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)
