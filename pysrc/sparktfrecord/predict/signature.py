"""What a SavedModel takes and gives, read from its protobuf with no need to load it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from sparktfrecord.arguments import import_extra, quoted
from sparktfrecord.errors import ArgumentError, ModelError

_DEFAULT_SIGNATURE = "serving_default"
_PARSERS = ("ParseExample", "ParseSingleExample", "ParseSequenceExample", "ParseSingleSequence")


@dataclass(frozen=True)
class ExampleFeature:
    name: str
    # int64, float32 or binary.
    type: pa.DataType
    is_required: bool


@dataclass(frozen=True)
class Port:
    """An input or output tensor. Its shape starts with the batch, and is None if unknown."""

    name: str
    tensor: str
    type: pa.DataType
    shape: tuple[int | None, ...] | None
    # For serialized records: "Example" or "SequenceExample", and the features where they show.
    record_type: str | None = None
    features: tuple[ExampleFeature, ...] = ()

    def __str__(self) -> str:
        if self.record_type:
            wanted = [one.name for one in self.features]
            return f'"{self.name}" ({self.record_type}s{f" of {quoted(wanted)}" if wanted else ""})'
        kind = {pa.binary(): "string", pa.float32(): "float32", pa.float64(): "float64"}
        sizes = ["any" if size is None else str(size) for size in self.shape or (None, "...")]
        return f'"{self.name}" ({kind.get(self.type, self.type)} [{", ".join(sizes)}])'


@dataclass(frozen=True)
class Signature:
    tags: tuple[str, ...]
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    # Whether the inputs have an order, as a Keras model's do.
    is_ordered: bool = False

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
    outputs = [_port(key, info, None) for key, info in sorted(chosen.outputs.items())]
    if not inputs:
        raise ModelError(f'The signature "{name}" of {source} has no inputs. Choose another.')
    return Signature(tuple(tags), tuple(inputs), tuple(outputs))


def _arrow_type(code: int) -> pa.DataType | None:
    import tensorflow as tf

    dtype = tf.as_dtype(code)
    if dtype == tf.string:
        return pa.binary()
    if dtype.is_floating:
        return pa.float64() if dtype == tf.float64 else pa.float32()
    return pa.from_numpy_dtype(dtype.as_numpy_dtype) if dtype.is_integer or dtype.is_bool else None


def _port(name: str, info: Any, graph: Any) -> Port:
    data_type = _arrow_type(info.dtype) if info.WhichOneof("encoding") == "name" else None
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
    if not (parsers := list(_parsers_fed_by(info.name, graph)) if is_text else []):
        return Port(name, info.name, data_type, shape)
    record_type = (
        "SequenceExample" if any("Sequence" in one.op for one, _ in parsers) else "Example"
    )
    wanted = [_features(*parser) for parser in parsers]
    # If one parser does not show its features, every column must be offered.
    features: dict[str, ExampleFeature] = {}
    for feature in chain(*wanted) if all(wanted) else ():
        if feature.is_required or feature.name not in features:
            features[feature.name] = feature
    return Port(name, info.name, data_type, shape, record_type, tuple(features.values()))


def _node_name(reference: str) -> str:
    return reference.lstrip("^").partition(":")[0]


def _parsers_fed_by(tensor: str, graph: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yield the Example parsers downstream of a tensor, each with the nodes beside it."""
    nodes = {node.name: node for node in graph.node}
    consumers: dict[str, list[str]] = {}
    for node in graph.node:
        for reference in node.input:
            consumers.setdefault(_node_name(reference), []).append(node.name)
    functions = {function.signature.name: function for function in graph.library.function}
    reached = [_node_name(tensor)]
    seen, waiting = set(reached), []
    for name in reached:
        waiting.append((nodes[name], nodes))
        reached += [one for one in consumers.get(name, ()) if one not in seen]
        seen.update(consumers.get(name, ()))
    for node, scope in waiting:
        if node.op.startswith(_PARSERS):
            yield node, scope
        for called in (node.op, *(value.func.name for value in node.attr.values())):
            if (function := functions.pop(called, None)) is not None:
                inner = {one.name: one for one in function.node_def}
                waiting += [(one, inner) for one in function.node_def]


def _features(parser: Any, nodes: dict[str, Any]) -> tuple[ExampleFeature, ...]:
    """Return the features that a parser asks for, or none if the graph does not show them."""
    import tensorflow as tf

    def constant(reference: str) -> Any:
        node = nodes.get(_node_name(reference))
        is_constant = node is not None and node.op == "Const"
        return tf.make_ndarray(node.attr["value"].tensor) if node and is_constant else None

    if parser.op not in ("ParseExample", "ParseExampleV2"):
        return ()
    sparse, dense = (list(parser.attr[name].list.type) for name in ("sparse_types", "Tdense"))
    is_v2 = parser.op == "ParseExampleV2"
    ragged = list(parser.attr["ragged_value_types"].list.type) if is_v2 else []
    # After the records and their names come the keys, then the dense features' defaults.
    defaults_start = 2 + (3 if is_v2 else len(sparse) + len(dense))
    key_lists = [constant(reference) for reference in parser.input[2:defaults_start]]
    if any(keys is None for keys in key_lists):
        return ()
    keys = [key.decode() for some in key_lists for key in some.ravel()]
    defaults = [constant(one) for one in parser.input[defaults_start : defaults_start + len(dense)]]
    required = [default is not None and default.size == 0 for default in defaults]
    required = [False] * len(sparse) + required + [False] * len(ragged)
    return tuple(
        ExampleFeature(key, _arrow_type(code), is_required)
        for key, code, is_required in zip(keys, sparse + dense + ragged, required, strict=True)
    )
