"""64-bit hashes of values. Saved plans hash with `hash_bytes`, so it must never change."""

import numpy as np

from sparktfrecord.codec.kernels.jit import inlined, kernel
from sparktfrecord.codec.kernels.machine import load_8, load_64, shift_right

# Odd, with their bits well mixed.
_FIRST, _SECOND = 0x3C79AC492BA7B653, 0x1C69B3F74AC4AE35


@inlined
def _mixed(word: int) -> int:
    word = (word ^ shift_right(word, 27)) * _FIRST
    word = (word ^ shift_right(word, 33)) * _SECOND
    return word ^ shift_right(word, 27)


@kernel
def hash_words(words: np.ndarray, hashes: np.ndarray) -> None:
    for index in range(len(hashes)):
        hashes[index] = _mixed(words[index] + _SECOND)


@kernel
def hash_bytes(content: np.ndarray, offsets: np.ndarray, hashes: np.ndarray) -> None:
    for index in range(len(hashes)):
        position, end = offsets[index], offsets[index + 1]
        state = _mixed(end - position + _SECOND)
        while position + 8 <= end:
            state = _mixed(state ^ load_64(content, position))
            position += 8
        rest = 0
        for last in range(position, end):
            rest = rest << 8 | load_8(content, last)
        hashes[index] = _mixed(state ^ rest)


@kernel
def shuffle(values: np.ndarray, seed: int) -> None:
    """Fisher and Yates's shuffle. Resumed runs count on its order, so that must never change."""
    for last in range(len(values) - 1, 0, -1):
        other = shift_right(_mixed(seed + last * _FIRST), 1) % (last + 1)
        values[last], values[other] = values[other], values[last]
