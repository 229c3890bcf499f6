"""A Keras model as a SavedModel, so that executors need neither Keras nor its custom layers."""

import hashlib
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from sparktfrecord.arguments import import_extra
from sparktfrecord.errors import ModelError
from sparktfrecord.predict.signature import Signature, read_signature

_TRACE_NUMBER = re.compile(r"(__inference_\w*?|_true|_false|_body|_cond)_\d+")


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


def state_digest(model: Any) -> str:
    """Digest all that a prediction depends on: the traced graph, and the values that it holds."""
    import tensorflow as tf

    endpoint = _Endpoint(model)
    traced = tf.function(endpoint.serve).get_concrete_function(*endpoint.specs)
    digest, graph = hashlib.sha256(), traced.graph.as_graph_def()
    # Each trace numbers its functions anew.
    functions = sorted(_TRACE_NUMBER.sub(r"\1", str(one)) for one in graph.library.function)
    digest.update(repr([_TRACE_NUMBER.sub(r"\1", str(graph.node)), functions]).encode())
    for captured in traced.captured_inputs:
        # A new vocabulary is a new table, with a new handle.
        is_handle = captured.dtype == tf.resource
        digest.update(
            str(captured).encode() if is_handle else tf.io.serialize_tensor(captured).numpy()
        )
    for variable in traced.variables:
        digest.update(tf.io.serialize_tensor(variable).numpy())
    return digest.hexdigest()


class _Endpoint:
    """A SavedModel respells names, so tensors are numbered there and named again afterwards."""

    def __init__(self, model: Any) -> None:
        import keras
        import tensorflow as tf

        try:
            self.given = model.inputs if isinstance(model, keras.Sequential) else model.input
        except (AttributeError, ValueError):
            raise ModelError(
                "The Keras model does not say what it takes. Build it from keras.Input(), or "
                "export it with model.export() and pass that folder."
            ) from None
        tensors, self._model = keras.tree.flatten(self.given), model
        self.specs = [
            tf.TensorSpec(one.shape, one.dtype, f"input_{at:05}") for at, one in enumerate(tensors)
        ]
        is_named = _is_flat_dict(self.given)
        self.input_names = sorted(self.given) if is_named else [one.name for one in tensors]
        self.output_names: list[str] = []

    def serve(self, *inputs: Any) -> dict[str, Any]:
        import keras

        is_single = len(inputs) == 1 and not isinstance(self.given, dict)
        arranged = inputs[0] if is_single else keras.tree.pack_sequence_as(self.given, list(inputs))
        outputs = self._model(arranged, training=False)
        flat = keras.tree.flatten(outputs)
        is_named = _is_flat_dict(outputs)
        self.output_names = sorted(outputs) if is_named else _layer_names(self._model, len(flat))
        return {f"output_{index:05}": output for index, output in enumerate(flat)}


def export_keras(model: Any, folder: Path) -> Signature:
    import keras

    endpoint = _Endpoint(model)
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serving_default", endpoint.serve, input_signature=endpoint.specs)
    archive.write_out(str(folder), verbose=False)
    signature = read_signature(folder, "the Keras model", ["serve"], None)
    inputs, outputs = (
        tuple(replace(port, name=name) for port, name in zip(ports, names, strict=True))
        for ports, names in (
            (signature.inputs, endpoint.input_names),
            (signature.outputs, endpoint.output_names),
        )
    )
    return replace(
        signature, inputs=inputs, outputs=outputs, is_ordered=not isinstance(endpoint.given, dict)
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
