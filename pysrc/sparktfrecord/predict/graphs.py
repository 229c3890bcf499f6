"""What a TensorFlow graph shows of its tensors: the Examples it parses, and how it ends."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

_PARSERS = ("ParseExample", "ParseSingleExample", "ParseSequenceExample", "ParseSingleSequence")
_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_VARIABLES = ("VarHandleOp", "VariableV2")
_SQUASHING = ("Softmax", "Sigmoid")
# A softmax or a sigmoid before one of these does not make the result a probability.
_UNBOUNDED = ("MatMul", "BatchMatMul", "Einsum", "Conv", "DepthwiseConv", "Log", "Shape", "While")


@dataclass(frozen=True)
class ExampleFeature:
    name: str
    # int64, float32 or binary.
    type: pa.DataType
    is_required: bool


def arrow_type(code: int) -> pa.DataType | None:
    import tensorflow as tf

    dtype = tf.as_dtype(code)
    if dtype == tf.string:
        return pa.binary()
    if dtype.is_floating:
        return pa.float64() if dtype == tf.float64 else pa.float32()
    return pa.from_numpy_dtype(dtype.as_numpy_dtype) if dtype.is_integer or dtype.is_bool else None


def widest_layer(graph: Any) -> int | None:
    """Return the largest last size of any variable, if the graph has variables."""
    shapes = (node.attr["shape"].shape for node in graph.node if node.op in _VARIABLES)
    return max((shape.dim[-1].size for shape in shapes if shape.dim), default=None)


def is_probability(tensor: str, graph: Any) -> bool:
    """Whether a softmax or a sigmoid lies between an output and the weights before it."""
    functions = {function.signature.name: function for function in graph.library.function}
    # A scope has its nodes, and for a function the argument that each parameter stands for.
    waiting: list[tuple[str, Any]] = [(tensor, ({node.name: node for node in graph.node}, {}))]
    seen = {}
    while waiting:
        reference, scope = waiting.pop()
        nodes, arguments = scope
        if (reference, id(scope)) in seen or reference.startswith("^"):
            continue
        seen[reference, id(scope)] = scope
        if (node := nodes.get(_node_name(reference))) is None:
            waiting += [arguments[reference]] if reference in arguments else []
        elif node.op in _SQUASHING:
            return True
        elif function := functions.get(node.attr["f"].func.name if node.op in _CALLS else node.op):
            parameters = (one.name for one in function.signature.input_arg)
            given = {name: (one, scope) for name, one in zip(parameters, node.input, strict=False)}
            index = int(reference.rpartition(":")[2]) if ":" in reference else 0
            result = function.ret[function.signature.output_arg[index].name]
            waiting.append((result, ({one.name: one for one in function.node_def}, given)))
        elif not node.op.removeprefix("Stateless").startswith(_UNBOUNDED):
            waiting += [(one, scope) for one in node.input]
    return False


def _node_name(reference: str) -> str:
    return reference.lstrip("^").partition(":")[0]


def parsers_fed_by(tensor: str, graph: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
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


def parsed_features(parser: Any, nodes: dict[str, Any]) -> tuple[ExampleFeature, ...]:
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
        ExampleFeature(key, arrow_type(code), is_required)
        for key, code, is_required in zip(keys, sparse + dense + ragged, required, strict=True)
    )
