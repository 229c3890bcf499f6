"""Machine operations that Numba lacks: unaligned memory access and bit counting.

Memory is addressed by a base and a byte position. The base is an array, which is
bounds-checked when Numba's checks are on, or the address of an Arrow buffer. Every value
is an int64, because Numba turns mixed signed and unsigned arithmetic into floats.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.extending import intrinsic

INT64 = ir.IntType(64)
_BYTE_POINTER = ir.IntType(8).as_pointer()


def _pointer(
    context: Any, builder: Any, base_type: Any, base: Any, position: Any, size: Any
) -> Any:
    if not isinstance(base_type, types.Array):
        return builder.gep(builder.inttoptr(base, _BYTE_POINTER), [position])
    array = context.make_array(base_type)(context, builder, base)
    if config.BOUNDSCHECK:
        limit = builder.mul(array.nitems, array.itemsize)
        starts_outside = builder.icmp_unsigned(">", position, limit)
        ends_outside = builder.icmp_unsigned(">", size, builder.sub(limit, position))
        with cgutils.if_unlikely(builder, builder.or_(starts_outside, ends_outside)):
            context.call_conv.return_user_exc(builder, IndexError, ("access is out of bounds",))
    return builder.gep(builder.bitcast(array.data, _BYTE_POINTER), [position])


def _loader(size: int) -> Any:
    def load(typing_context: Any, base: Any, position: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointer = _pointer(context, builder, base, arguments[0], arguments[1], INT64(size))
            typed = builder.bitcast(pointer, ir.IntType(8 * size).as_pointer())
            return builder.zext(builder.load(typed, align=1), INT64)

        return types.int64(base, types.int64), generate

    return intrinsic(load)


def _storer(size: int) -> Any:
    def store(typing_context: Any, base: Any, position: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointer = _pointer(context, builder, base, arguments[0], arguments[1], INT64(size))
            narrow = ir.IntType(8 * size)
            typed = builder.bitcast(pointer, narrow.as_pointer())
            builder.store(builder.trunc(arguments[2], narrow), typed, align=1)
            return context.get_dummy_value()

        return types.void(base, types.int64, types.int64), generate

    return intrinsic(store)


def _bit_operation(arity: int, emit: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(builder, *arguments)

    def unary(typing_context: Any, value: Any) -> Any:
        return types.int64(types.int64), generate

    def binary(typing_context: Any, value: Any, amount: Any) -> Any:
        return types.int64(types.int64, types.int64), generate

    return intrinsic(unary if arity == 1 else binary)


load_8, load_16, load_32, load_64 = (_loader(size) for size in (1, 2, 4, 8))
store_8, store_32, store_64 = (_storer(size) for size in (1, 4, 8))

_ZERO_IS_DEFINED = ir.IntType(1)(0)
shift_right = _bit_operation(2, lambda builder, value, amount: builder.lshr(value, amount))
signed = _bit_operation(1, lambda builder, value: value)
byte_swap = _bit_operation(1, lambda builder, value: builder.bswap(value))
count_ones = _bit_operation(1, lambda builder, value: builder.ctpop(value))
leading_zeros = _bit_operation(1, lambda builder, value: builder.ctlz(value, _ZERO_IS_DEFINED))
trailing_zeros = _bit_operation(1, lambda builder, value: builder.cttz(value, _ZERO_IS_DEFINED))


@intrinsic
def copy_bytes(
    typing_context: Any, target: Any, target_at: Any, source: Any, source_at: Any, size: Any
) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        to = _pointer(context, builder, target, arguments[0], arguments[1], arguments[4])
        origin = _pointer(context, builder, source, arguments[2], arguments[3], arguments[4])
        cgutils.raw_memcpy(builder, to, origin, arguments[4], 1)
        return context.get_dummy_value()

    return types.void(target, types.int64, source, types.int64, types.int64), generate


@intrinsic
def prefetch(typing_context: Any, address: Any) -> Any:
    """Ask for the memory at an address ahead of its use. Any address is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        int32 = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [_BYTE_POINTER, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        # For reading, into every cache, as data.
        pointer = builder.inttoptr(arguments[0], _BYTE_POINTER)
        builder.call(function, [pointer, int32(0), int32(3), int32(1)])
        return context.get_dummy_value()

    return types.void(types.int64), generate
