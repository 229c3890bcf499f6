"""A Keras model as a SavedModel, so that executors need neither Keras nor its custom layers."""

import hashlib
import re
from dataclasses import replace
from keyword import iskeyword
from pathlib import Path
from typing import Any

from sparktfrecord.arguments import import_extra
from sparktfrecord.errors import ModelError
from sparktfrecord.features.plan import legal_names
from sparktfrecord.predict.signature import Signature, read_signature

_TRACE_NUMBER = re.compile(r"(__inference_\w*?|_true|_false|_body|_cond)_\d+")


def load_keras(file: Path, source: str, own_objects: dict[str, Any] | None = None) -> Any:
    """A file that comes with its objects was saved from a live model, and is trusted."""
    keras = import_extra("keras", "tensorflow")
    if own_objects is not None:
        return keras.saving.load_model(file, own_objects, compile=False, safe_mode=False)
    try:
        return keras.saving.load_model(file, compile=False, safe_mode=True)
    except (ValueError, TypeError, OSError, KeyError) as error:
        raise ModelError(
            f"Keras cannot load {source} in safe mode: {first_line(error)} If you trust the file, "
            "load it yourself and pass the model."
        ) from None


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:300]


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
    """The function to export.

    A SavedModel respells names, so tensors get plain ones there and have their own restored
    afterwards.
    """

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
        is_named = _is_flat_dict(self.given)
        names = sorted(self.given) if is_named else [one.name for one in tensors]
        self.input_names = _by_key(names)
        self.specs = [
            tf.TensorSpec(one.shape, one.dtype, key)
            for key, one in zip(self.input_names, tensors, strict=True)
        ]
        self.output_names: dict[str, str] = {}

    def serve(self, *inputs: Any) -> dict[str, Any]:
        import keras
        import tensorflow as tf

        is_single = len(inputs) == 1 and not isinstance(self.given, dict)
        arranged = inputs[0] if is_single else keras.tree.pack_sequence_as(self.given, list(inputs))
        outputs = self._model(arranged, training=False)
        # AutoGraph is for the model's own code, and would warn about this.
        return dict(tf.autograph.experimental.do_not_convert(self._named)(outputs))

    def _named(self, outputs: Any) -> dict[str, Any]:
        import keras

        flat = keras.tree.flatten(outputs)
        is_named = _is_flat_dict(outputs)
        names = sorted(outputs) if is_named else _layer_names(self._model, len(flat))
        self.output_names = dict(zip(legal_names(names, "\0"), names, strict=True))
        return dict(zip(self.output_names, flat, strict=True))


def _by_key(names: list[str]) -> dict[str, str]:
    """TensorFlow keeps a name as it is only if Python could take it for a parameter's."""
    plain = [
        name if name[:1].isalpha() and not iskeyword(name) else f"input_{name}" for name in names
    ]
    return dict(zip(legal_names(plain, "[^A-Za-z0-9_]"), names, strict=True))


def export_keras(model: Any, folder: Path) -> Signature:
    import keras

    endpoint = _Endpoint(model)
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serving_default", endpoint.serve, input_signature=endpoint.specs)
    archive.write_out(str(folder), verbose=False)
    signature = read_signature(folder, "the Keras model", ["serve"], None)
    inputs, outputs = (
        tuple(
            replace(port, name=name)
            for key, name in names.items()
            for port in ports
            if port.key == key
        )
        for ports, names in (
            (signature.inputs, endpoint.input_names),
            (signature.outputs, endpoint.output_names),
        )
    )
    assert (len(inputs), len(outputs)) == (len(signature.inputs), len(signature.outputs))
    if is_ordered := not isinstance(endpoint.given, dict):
        inputs = tuple(replace(port, position=at) for at, port in enumerate(inputs, 1))
    return replace(signature, inputs=inputs, outputs=outputs, is_ordered=is_ordered)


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
