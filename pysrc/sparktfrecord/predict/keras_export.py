"""A Keras model as a SavedModel, so that executors need neither Keras nor its custom layers."""

import hashlib
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from sparktfrecord.arguments import import_extra
from sparktfrecord.errors import ModelError
from sparktfrecord.predict.signature import Signature, read_signature


def load_keras(file: Path, source: str) -> Any:
    keras = import_extra("keras", "tensorflow")
    try:
        return keras.saving.load_model(file, compile=False, safe_mode=True)
    except (ValueError, TypeError, OSError, KeyError) as error:
        reason = str(error).partition("\n")[0][:300]
        raise ModelError(
            f"Keras cannot load {source} in safe mode: {reason} If you trust the file, load it "
            "yourself and pass the model."
        ) from None


def weights_digest(model: Any) -> str:
    digest = hashlib.sha256()
    for weights in model.get_weights():
        digest.update(weights.tobytes())
    return digest.hexdigest()


def export_keras(model: Any, folder: Path) -> Signature:
    import keras
    import tensorflow as tf

    try:
        given = model.inputs if isinstance(model, keras.Sequential) else model.input
    except (AttributeError, ValueError):
        raise ModelError(
            "The Keras model does not say what it takes. Build it from keras.Input(), or export "
            "it with model.export() and pass that folder."
        ) from None
    tensors = keras.tree.flatten(given)
    input_names = sorted(given) if _is_flat_dict(given) else [tensor.name for tensor in tensors]
    output_names: list[str] = []

    # A SavedModel respells names, so tensors are numbered there and named again below.
    def serve(*inputs: Any) -> dict[str, Any]:
        arranged = inputs[0] if len(tensors) == 1 and not isinstance(given, dict) else None
        if arranged is None:
            arranged = keras.tree.pack_sequence_as(given, list(inputs))
        outputs = model(arranged, training=False)
        flat = keras.tree.flatten(outputs)
        output_names[:] = (
            sorted(outputs) if _is_flat_dict(outputs) else _layer_names(model, len(flat))
        )
        return {f"output_{index:05}": output for index, output in enumerate(flat)}

    archive = keras.export.ExportArchive()
    archive.track(model)
    specs = [
        tf.TensorSpec(one.shape, one.dtype, f"input_{at:05}") for at, one in enumerate(tensors)
    ]
    archive.add_endpoint("serving_default", serve, input_signature=specs)
    archive.write_out(str(folder), verbose=False)
    signature = read_signature(folder, "the Keras model", ["serve"], None)
    inputs, outputs = (
        tuple(replace(port, name=name) for port, name in zip(ports, names, strict=True))
        for ports, names in ((signature.inputs, input_names), (signature.outputs, output_names))
    )
    return replace(
        signature, inputs=inputs, outputs=outputs, is_ordered=not isinstance(given, dict)
    )


def _is_flat_dict(structure: Any) -> bool:
    return isinstance(structure, dict) and not any(
        isinstance(member, dict | list | tuple) for member in structure.values()
    )


def _layer_names(model: Any, count: int) -> list[str]:
    """Name outputs after their layers, unless Keras made those names up, as "dense_3"."""
    layers = [output._keras_history.operation for output in model.outputs]
    names = [layer.name for layer in layers]
    numbered = ["prediction"] if count == 1 else [f"prediction_{at + 1}" for at in range(count)]
    if len(set(names)) != count:
        return numbered
    return [
        fallback
        if re.sub(r"_\d+$|_", "", layer.name) == type(layer).__name__.lower()
        else layer.name
        for layer, fallback in zip(layers, numbered, strict=True)
    ]
