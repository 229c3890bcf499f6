"""Limits on input, each set above real use so that runaway input is refused quickly."""

MAX_RECORD_BYTES = 1 << 30
MAX_FEATURES = 100_000
MAX_NESTING = 32
# Past this many levels, a manifest keeps only a factor's first ones.
MAX_FACTOR_LEVELS = 100_000
MAX_GLOB_ALTERNATIVES = 100_000
# The most that `encode` and a mode count for one column.
MAX_DISTINCT_VALUES = 20_000_000
MAX_CONDITION_CHARACTERS = 1_000_000
