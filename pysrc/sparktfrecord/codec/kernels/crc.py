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


@helper
def payload_checksum(data: np.ndarray, start: int, size: int) -> int:
    crc = _LOW_32
    words = size >> 3
    for word in range(words):
        crc = _add_word(crc, load_64(data, start + 8 * word))
    for position in range(start + 8 * words, start + size):
        crc = _add_byte(crc, load_8(data, position))
    return _masked(crc)
