"""`keras_inputs()`, and making sure that a Keras model takes each tensor by its name."""

import functools
import re
import sys
import warnings
from typing import Any

from sparktfrecord.arguments import import_extra
from sparktfrecord.features.plan import legal_names
from sparktfrecord.features.plan_file import as_plan
from sparktfrecord.features.tensors import TYPE_NAMES, Spec


def keras_inputs(plan: Any) -> Any:
    """Make the `keras.Input` for each feature tensor of batches.

    A single value has the shape (1,), so that inputs can be concatenated as they are. A model
    may take only some of the inputs.

    Args:
        plan: Batches, their plan, or its file.

    Returns:
        A dict with the batches' own keys, or one input if all features are stacked. An input's
        name is its key, with "_" for any character that Keras does not allow.
    """
    plan, keras = as_plan(plan), import_extra("keras", "tensorflow")
    match_inputs_by_key()
    specs = [output.spec for output in plan.features]
    inputs = {}
    for spec, name in zip(specs, legal_names([spec.name for spec in specs]), strict=True):
        inputs[spec.name] = keras.Input(**_description(spec), name=name)
        if name != spec.name:
            # Keras matches a dict by its keys, and warns all the same.
            warnings.filterwarnings("ignore", f"When providing `inputs`.*'{re.escape(spec.name)}'")
    return inputs[specs[0].name] if plan.is_bare else inputs


def _description(spec: Spec) -> dict[str, Any]:
    # Most layers take no small integers, and Keras casts what it is given to its input's type.
    dtype = "float32" if not spec.has_bytes and spec.type.bit_width < 32 else TYPE_NAMES[spec.type]
    if spec.sparse_size is not None:
        return {"shape": (spec.sparse_size,), "dtype": dtype, "sparse": True}
    form = {"ragged": True} if spec.ragged_rank and not spec.is_padded else {}
    return {"shape": spec.shape or (1,), "dtype": dtype, **form}


def match_inputs_by_key() -> None:
    """Before 3.16, Keras pairs a dict of data with a dict of inputs in the order of their keys.

    So a column that a model does not take would stand in for the next one that it does.
    """
    if (keras := sys.modules.get("keras")) is not None:
        _patch(keras)


@functools.cache
def _patch(keras: Any) -> None:
    if not (3, 0) <= tuple(map(int, keras.__version__.split(".")[:2])) < (3, 16):
        return
    from keras.src.models.functional import Functional

    standardize = Functional._standardize_inputs

    def by_key(model: Any, data: Any) -> Any:
        taken = model._inputs_struct
        if isinstance(data, dict) and isinstance(taken, dict) and set(taken) < set(data):
            data = {key: data[key] for key in taken}
        return standardize(model, data)

    Functional._standardize_inputs = by_key
