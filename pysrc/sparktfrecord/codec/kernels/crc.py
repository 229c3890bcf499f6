"""CRC32C, by the processor's own instruction where it has one and by table elsewhere."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from sparktfrecord.codec.kernels.jit import helper, inlined
from sparktfrecord.codec.kernels.machine import INT64, load_8, load_64, shift_right
from sparktfrecord.codec.kernels.wire import FOOTER_BYTES, HEADER_BYTES

CHECKSUMS_AT_ONCE = 4

_POLYNOMIAL = 0x82F63B78
_MASK_DELTA = 0xA282EAD8
_LOW_32 = 0xFFFFFFFF
_INT32 = ir.IntType(32)

# For a CPU feature: LLVM's intrinsic, with the types of its CRC and data, for a byte and a word.
_INSTRUCTIONS = {
    "+sse4.2": (
        ("llvm.x86.sse42.crc32.32.8", _INT32, ir.IntType(8)),
        ("llvm.x86.sse42.crc32.64.64", INT64, INT64),
    ),
    "+crc": (
        ("llvm.aarch64.crc32cb", _INT32, _INT32),
        ("llvm.aarch64.crc32cx", _INT32, INT64),
    ),
}


def _instruction(name: str, crc_type: Any, data_type: Any) -> Any:
    def step(typing_context: Any, crc: Any, data: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            declared = ir.FunctionType(crc_type, [crc_type, data_type])
            function = cgutils.get_or_insert_function(builder.module, declared, name)
            operands = builder.trunc(arguments[0], crc_type), builder.trunc(arguments[1], data_type)
            return builder.zext(builder.call(function, operands), INT64)

        return types.int64(types.int64, types.int64), generate

    return intrinsic(step)


def _build_tables() -> np.ndarray:
    """Row k holds the CRC of each byte followed by k zero bytes."""
    tables = np.empty((8, 256), np.uint32)
    crc: np.ndarray = np.arange(256, dtype=np.uint32)
    for row in tables:
        for _ in range(8):
            crc = (crc >> 1) ^ ((crc & 1) * np.uint32(_POLYNOMIAL))
        row[:] = crc
    return tables


_TABLES = _build_tables()


@inlined
def _table_byte(crc: int, byte: int) -> int:
    return _TABLES[0, (crc ^ byte) & 0xFF] ^ (crc >> 8)


@inlined
def _table_word(crc: int, word: int) -> int:
    mixed = crc ^ word
    crc = 0
    for place in range(8):
        crc ^= _TABLES[7 - place, shift_right(mixed, 8 * place) & 0xFF]
    return crc


_CPU_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
_HARDWARE = [steps for feature, steps in _INSTRUCTIONS.items() if feature in _CPU_FEATURES]
USES_HARDWARE = bool(_HARDWARE)
_add_byte, _add_word = (
    [_instruction(*step) for step in _HARDWARE[0]] if USES_HARDWARE else [_table_byte, _table_word]
)


@inlined
def _masked(crc: int) -> int:
    crc ^= _LOW_32
    return ((crc >> 15 | crc << 17) + _MASK_DELTA) & _LOW_32


@inlined
def length_checksum(length: int) -> int:
    return _masked(_add_word(_LOW_32, length))


@inlined
def _payload(offsets: np.ndarray, index: int, origin: int) -> tuple[int, int]:
    start = offsets[index] - origin + HEADER_BYTES
    return start, offsets[index + 1] - origin - FOOTER_BYTES


@helper
def _finish(crc: int, data: np.ndarray, start: int, end: int) -> int:
    while end - start >= 8:
        crc, start = _add_word(crc, load_64(data, start)), start + 8
    while start < end:
        crc, start = _add_byte(crc, load_8(data, start)), start + 1
    return _masked(crc)


@helper
def payload_checksums(
    data: np.ndarray, offsets: np.ndarray, origin: int, first: int, last: int
) -> tuple[int, int, int, int]:
    """Checksum frame `first` and the three after it, or `last` again in place of those past it.

    Each step of a CRC waits for the one before, so four side by side take the time of one.
    """
    start_a, end_a = _payload(offsets, first, origin)
    start_b, end_b = _payload(offsets, min(first + 1, last), origin)
    start_c, end_c = _payload(offsets, min(first + 2, last), origin)
    start_d, end_d = _payload(offsets, min(first + 3, last), origin)
    if first == last:
        alone = _finish(_LOW_32, data, start_a, end_a)
        return alone, alone, alone, alone
    shared = min(end_a - start_a, end_b - start_b, end_c - start_c, end_d - start_d) & ~7
    crc_a = crc_b = crc_c = crc_d = _LOW_32
    for word in range(shared >> 3):
        crc_a = _add_word(crc_a, load_64(data, start_a + 8 * word))
        crc_b = _add_word(crc_b, load_64(data, start_b + 8 * word))
        crc_c = _add_word(crc_c, load_64(data, start_c + 8 * word))
        crc_d = _add_word(crc_d, load_64(data, start_d + 8 * word))
    return (
        _finish(crc_a, data, start_a + shared, end_a),
        _finish(crc_b, data, start_b + shared, end_b),
        _finish(crc_c, data, start_c + shared, end_c),
        _finish(crc_d, data, start_d + shared, end_d),
    )
