"""What a SavedModel takes and gives, read from its protobuf with no need to load it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from sparktfrecord.arguments import import_extra, quoted
from sparktfrecord.errors import ArgumentError, ModelError
from sparktfrecord.predict.graphs import (
    ExampleFeature,
    arrow_type,
    is_probability,
    parsed_features,
    parsers_fed_by,
    widest_layer,
)

_DEFAULT_SIGNATURE = "serving_default"
# The names that Keras makes up for an input that was given none.
_MADE_UP_NAME = re.compile(r"(keras_tensor|input_layer|args)(_\d+)*")


@dataclass(frozen=True)
class Port:
    """An input or output tensor. Its shape starts with the batch, and is None if unknown."""

    name: str
    # Its name in the SavedModel's signature, and in its graph.
    key: str
    tensor: str
    type: pa.DataType
    shape: tuple[int | None, ...] | None
    # For serialized records: "Example" or "SequenceExample", and the features where they show.
    record_type: str | None = None
    features: tuple[ExampleFeature, ...] = ()
    # For an output: whether a softmax or a sigmoid follows the model's last weights.
    is_probability: bool = False
    # For an input that can be filled without naming it: its place among the inputs, from 1.
    position: int | None = None

    @property
    def is_unnamed(self) -> bool:
        return self.position is not None and bool(_MADE_UP_NAME.fullmatch(self.name))

    @property
    def title(self) -> str:
        """Return what messages call it.

        A name that Keras made up would mean nothing to the user.
        """
        return f"input {self.position}" if self.is_unnamed else f'"{self.name}"'

    def __str__(self) -> str:
        if self.record_type:
            wanted = [one.name for one in self.features]
            return f"{self.title} ({self.record_type}s{f' of {quoted(wanted)}' if wanted else ''})"
        kind = {pa.binary(): "string", pa.float32(): "float32", pa.float64(): "float64"}
        sizes = ["any" if size is None else str(size) for size in self.shape or (None, "...")]
        return f"{self.title} ({kind.get(self.type, self.type)} [{', '.join(sizes)}])"


@dataclass(frozen=True)
class Signature:
    tags: tuple[str, ...]
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    # Whether the inputs have an order, as a Keras model's do.
    is_ordered: bool = False
    # What must be imported for the graph's custom operations.
    op_libraries: tuple[str, ...] = ()
    widest_layer: int | None = None

    @property
    def fixed_batch_size(self) -> int | None:
        return next((port.shape[0] for port in self.inputs if port.shape and port.shape[0]), None)


def read_signature(folder: Path, source: str, tags: Sequence[str], name: str | None) -> Signature:
    import_extra("tensorflow", "tensorflow")
    from tensorflow.python.saved_model.loader_impl import parse_saved_model

    try:
        graphs = parse_saved_model(str(folder)).meta_graphs
    except OSError:
        raise ModelError(f"The SavedModel in {source} is damaged. Export it again.") from None
    tag_sets = [sorted(graph.meta_info_def.tags) for graph in graphs]
    if sorted(tags) not in tag_sets:
        known = quoted([",".join(one) for one in tag_sets])
        raise ArgumentError(
            f'{source} has no graph with the tags "{",".join(tags)}". It has {known}.'
        )
    graph = graphs[tag_sets.index(sorted(tags))]
    available = sorted(key for key in graph.signature_def if not key.startswith("__"))
    name = name or (available[0] if len(available) == 1 else _DEFAULT_SIGNATURE)
    if name not in available:
        raise ArgumentError(
            f'{source} has no signature "{name}". It has {quoted(available) or "none"}.'
        )
    chosen = graph.signature_def[name]
    inputs = [_port(key, info, graph.graph_def) for key, info in sorted(chosen.inputs.items())]
    outputs = [
        replace(_port(key, info, None), is_probability=is_probability(info.name, graph.graph_def))
        for key, info in sorted(chosen.outputs.items())
    ]
    if not inputs:
        raise ModelError(f'The signature "{name}" of {source} has no inputs. Choose another.')
    if len(inputs) == 1:
        inputs = [replace(inputs[0], position=1)]
    return Signature(
        tuple(tags), tuple(inputs), tuple(outputs), widest_layer=widest_layer(graph.graph_def)
    )


def _port(name: str, info: Any, graph: Any) -> Port:
    data_type = arrow_type(info.dtype) if info.WhichOneof("encoding") == "name" else None
    sizes = info.tensor_shape
    shape = (
        None if sizes.unknown_rank else tuple(d.size if d.size >= 0 else None for d in sizes.dim)
    )
    if data_type is None or shape == ():
        raise ModelError(
            f'The model\'s tensor "{name}" is not a dense batch of numbers or strings. '
            "Export a signature whose tensors all have a row for each example."
        )
    is_text = graph is not None and data_type == pa.binary()
    if not (parsers := list(parsers_fed_by(info.name, graph)) if is_text else []):
        return Port(name, name, info.name, data_type, shape)
    record_type = (
        "SequenceExample" if any("Sequence" in one.op for one, _ in parsers) else "Example"
    )
    wanted = [parsed_features(*parser) for parser in parsers]
    # If one parser does not show its features, every column must be offered.
    features: dict[str, ExampleFeature] = {}
    for feature in chain(*wanted) if all(wanted) else ():
        if feature.is_required or feature.name not in features:
            features[feature.name] = feature
    return Port(name, name, info.name, data_type, shape, record_type, tuple(features.values()))
