"""NumPy views of Arrow arrays."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparktfrecord.codec.kernels.wire import ALIGNMENT, SLACK_BYTES

_NUMPY_TYPES: dict[pa.DataType, type] = {pa.binary(): np.object_} | {
    pa.from_numpy_dtype(one): np.dtype(one).type
    for one in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
}


def numpy_type(data_type: pa.DataType) -> type:
    """Return the NumPy type for an Arrow type. Arrow's own `to_pandas_dtype()` can need pandas."""
    return _NUMPY_TYPES[data_type]


def fixed_width_values(array: pa.Array, dtype: type) -> np.ndarray:
    """View an array's values, including whatever lies under its nulls."""
    if len(array) == 0:
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype().itemsize)


def bytes_and_offsets(array: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """View a string or binary array as its bytes and the int64 offsets into them."""
    if len(array) == 0:
        return np.empty(0, np.uint8), np.zeros(1, np.int64)
    if array.type not in (pa.string(), pa.binary()):
        array = array.cast(pa.large_binary())
    _, offsets, data = array.buffers()
    width = 8 if pa.types.is_large_binary(array.type) else 4
    positions = np.frombuffer(offsets, f"i{width}", len(array) + 1, array.offset * width)
    return np.frombuffer(data or b"", np.uint8), positions.astype(np.int64, copy=False)


def validity(array: pa.Array) -> np.ndarray | None:
    """Return which values are not null, or None if none is."""
    if array.null_count in (0, len(array)):
        return np.zeros(len(array), bool) if array.null_count else None
    first, skipped = divmod(array.offset, 8)
    bits = np.frombuffer(array.buffers()[0], np.uint8, offset=first)
    return np.unpackbits(bits, count=skipped + len(array), bitorder="little")[skipped:].view(bool)


def nulled(array: pa.Array, is_null: pa.Array | np.ndarray) -> pa.Array:
    """Given a null scalar in place of these nulls, Arrow garbles a slice of strings."""
    return pc.if_else(is_null, pa.nulls(len(array), array.type), array)


def offsets_from_lengths(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def address(array: np.ndarray | None) -> int:
    return 0 if array is None else array.__array_interface__["data"][0]


def list_parts(array: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Split any kind of list array into its rows' lengths and their items; null rows are empty."""
    lengths = array.value_lengths()
    return (lengths.fill_null(0) if lengths.null_count else lengths).to_numpy(), array.flatten()


def list_array(offsets: np.ndarray, items: pa.Array, present: np.ndarray | None) -> pa.Array:
    buffers = [bitmap(present), pa.py_buffer(offsets.astype(np.int32, copy=False))]
    return pa.Array.from_buffers(pa.list_(items.type), len(offsets) - 1, buffers, children=[items])


def bitmap(present: np.ndarray | None) -> pa.Buffer | None:
    return None if present is None else pa.py_buffer(np.packbits(present, bitorder="little"))


def allocate(count: int, dtype: type) -> np.ndarray:
    """Allocate room for `count` values and for the kernels' whole-word moves past them.

    Arrow's pool keeps freed pages, where NumPy would have the system clear them anew.
    """
    return np.frombuffer(pa.allocate_buffer(count * dtype().itemsize + SLACK_BYTES), dtype)


def allocate_huge(count: int, dtype: type) -> np.ndarray:
    """Allocate what may be hundreds of megabytes, for TensorFlow to take with no copy.

    NumPy asks the system for huge pages, where Arrow's pool would fault in small ones.
    """
    size = count * dtype().itemsize
    room = np.empty(size + ALIGNMENT, np.uint8)
    return room[-address(room) % ALIGNMENT :][:size].view(dtype)


def without_views(array: pa.Array) -> pa.Array:
    """Recast string views, binary views and runs at any depth, since Arrow cannot `take` them."""
    if isinstance(array, pa.RunEndEncodedArray):
        return without_views(pc.run_end_decode(array))
    data_type = _type_without_views(array.type)
    return array if data_type == array.type else array.cast(data_type)


def _type_without_views(data_type: pa.DataType) -> pa.DataType:
    if data_type in (pa.string_view(), pa.binary_view()):
        return pa.large_string() if data_type == pa.string_view() else pa.large_binary()
    fields = [data_type.field(index) for index in range(data_type.num_fields)]
    recast = [field.with_type(_type_without_views(field.type)) for field in fields]
    if recast == fields or isinstance(data_type, pa.ListViewType | pa.LargeListViewType):
        return data_type
    if pa.types.is_map(data_type):
        return pa.map_(*recast[0].type)
    return pa.struct(recast) if pa.types.is_struct(data_type) else pa.large_list(recast[0])
