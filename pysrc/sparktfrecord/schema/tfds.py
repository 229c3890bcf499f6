"""The columns that a TFDS folder's `features.json` declares."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from sparktfrecord.limits import MAX_NESTING
from sparktfrecord.schema.layout import Column
from sparktfrecord.schema.tensors import DTYPES, IMAGE, RAW, Decoding, Shape

_CONTENTS = (
    *("featuresDict", "sequence", "tensor", "classLabel", "image", "video", "audio"),
    *("boundingBox", "text", "translation"),
)
# Older files name only the Python class.
_BY_CLASS = {name.lower(): name for name in _CONTENTS} | {
    "dataset": "sequence",
    "scalar": "tensor",
    "bboxfeature": "boundingBox",
    "labeledimage": "image",
}


@dataclass
class Declared:
    columns: list[Column] = field(default_factory=list)
    # For each class label, the file that may have its names.
    name_files: dict[str, str] = field(default_factory=dict)
    # False if some feature is of a kind of the data set's own, and has to be inferred.
    is_complete: bool = True


def declared_features(content: bytes) -> Declared:
    """Raise ValueError if it is not such a file."""
    declared = Declared()
    try:
        declared.columns = list(_columns(json.loads(content), (), (), declared))
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(error) from None
    return declared


def _columns(
    node: Any, path: tuple[str, ...], lengths: Shape, declared: Declared
) -> Iterator[Column]:
    """`lengths` has the lengths of the sequences that enclose this feature."""
    if len(path) + len(lengths) > MAX_NESTING:
        raise RecursionError
    kind, body = _kind_and_body(node)
    name = "/".join(path)
    if kind == "featuresDict":
        members = body["features"] if "proto_cls" in node or "type" not in node else body
        for key, member in sorted(members.items()):
            yield from _columns(member, (*path, key), lengths, declared)
    elif kind == "sequence":
        yield from _columns(body["feature"], path, (*lengths, _size(body.get("length"))), declared)
    elif kind == "translation" and not body.get("variableLanguagesPerExample"):
        for language in body["languages"]:
            yield from _stored("/".join((*path, language)), pa.string(), lengths, ())
    elif kind == "translation":
        for member in ("language", "translation"):
            yield from _stored("/".join((*path, member)), pa.string(), (*lengths, None), ())
    elif kind == "text":
        yield from _stored(name, pa.string(), lengths, ())
    elif kind == "classLabel":
        declared.name_files[name] = f"{'-'.join(one.replace('/', '.') for one in path)}.labels.txt"
        yield from _stored(name, pa.int64(), lengths, ())
    elif kind in ("image", "video"):
        shape, dtype = _shape(body), body.get("dtype", "uint8")
        frames = (*lengths, *shape[:-3])
        yield from _stored(name, pa.binary(), frames, shape[-3:], Decoding(IMAGE, dtype))
    elif kind in ("tensor", "audio", "boundingBox") and not body.get("lazyDecode"):
        yield from _tensor(name, body, lengths, kind)
    else:
        declared.is_complete = False


def _tensor(name: str, body: Any, lengths: Shape, kind: str) -> Iterator[Column]:
    shape, encoding = _shape(body), (body.get("encoding") or "none").lower()
    dtype = body.get("dtype", "int64" if kind == "audio" else "float32")
    shape = (4,) if kind == "boundingBox" else shape
    if shape.count(None) > 1:
        yield from _stored(f"{name}/shape", pa.int32(), lengths, (len(shape),))
        yield from _stored(
            f"{name}/value", pa.binary(), lengths, (None,), Decoding(RAW, dtype, encoding == "zlib")
        )
    elif encoding != "none":
        yield from _stored(
            name, pa.binary(), lengths, shape, Decoding(RAW, dtype, encoding == "zlib")
        )
    else:
        stored = {"float16": "float32", "bfloat16": "float32"}.get(dtype, dtype)
        data_type = pa.type_for_alias(stored) if dtype in DTYPES else pa.binary()
        for column in _stored(name, data_type, lengths, shape):
            yield replace(
                column,
                as_bits=dtype == "uint64",
                is_half=dtype == "float16" and "float" in str(column.type),
            )


def _stored(
    name: str, item: pa.DataType, lengths: Shape, own: Shape, decoding: Decoding | None = None
) -> Iterator[Column]:
    """Sequences of sequences are flat values and lengths, under the names that TFDS gives those."""
    if len(lengths) > 1:
        for level in range(len(lengths) - 1):
            yield Column(f"{name}/ragged_row_lengths_{level}", pa.list_(pa.int64()))
        name, lengths = f"{name}/ragged_flat_values", (None,)
    shape = (*lengths, *own)
    # Only an image's sizes can be learned from its bytes. Other values then stay flat.
    if (None in shape[1:] or 0 in shape) and not (decoding and decoding.form == IMAGE):
        shape = (None,)
    is_list = lengths if decoding else shape
    is_plain = shape == (None,) and not decoding
    yield Column(
        name,
        pa.list_(item) if is_list else item,
        shape=() if is_plain else shape,
        decoding=decoding,
    )


def _kind_and_body(node: Any) -> tuple[str | None, Any]:
    if "type" not in node:
        kind = next((name for name in _CONTENTS if name in node), None)
        return kind, node.get(kind)
    body = node["content"]
    return _BY_CLASS.get(node["type"].rpartition(".")[2].lower()), json.loads(body) if isinstance(
        body, str
    ) else body


def _shape(body: Any) -> Shape:
    sizes = body.get("shape") or ()
    return tuple(map(_size, sizes.get("dimensions", ()) if isinstance(sizes, dict) else sizes))


def _size(given: Any) -> int | None:
    return None if given is None or int(given) < 0 else int(given)
