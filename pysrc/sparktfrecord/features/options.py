"""The options that say how columns become tensors."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from sparktfrecord.arguments import as_given, choice, count, names
from sparktfrecord.errors import ArgumentError
from sparktfrecord.schema.tensors import checked_shape

Names = str | Iterable[str] | None
# True for every column that suits, or the columns' names, or True or False by column.
Switch = bool | str | Iterable[str] | Mapping[str, bool] | None
Count = int | Mapping[str, int] | None

RAGGED, LONGEST = "ragged", "longest"
INDEX, ONE_HOT, AS_STORED = "index", "one_hot", "none"
MEAN, MEDIAN, MODE = IMPUTATIONS = ("mean", "median", "mode")
START, END = "start", "end"
ALL = "all"

VOCABULARY_OPTIONS = ("max_vocabulary", "min_count", "hash_buckets")
# Those that are one value or a dict by column. The first group is for features alone.
FEATURE_OPTIONS = ("impute", "normalize", "encode", *VOCABULARY_OPTIONS)
COLUMN_OPTIONS = ("fill", "shapes", "pad", "pad_value", "truncate")


@dataclass
class PlanOptions:
    """`tfrecord_batches()` says what each means."""

    features: Names = None
    label: Names = None
    weight: str | None = None
    label_encoding: str | None = None
    levels: Sequence[Any] | Mapping[Any, int] | None = None
    fill: Any = None
    impute: str | Mapping[str, str] | None = None
    normalize: Switch = None
    encode: Switch = None
    max_vocabulary: Count = None
    min_count: Count = None
    hash_buckets: Count = None
    decode: Mapping[str, Any] | None = None
    shapes: Mapping[str, Sequence[int | None]] | None = None
    pad: Any = RAGGED
    pad_value: Any = None
    truncate: str | Mapping[str, str] = END
    vectors: str | None = None
    stack: bool | str | Mapping[str, Names] = False

    def __post_init__(self) -> None:
        self.plan_arguments = [
            one.name
            for one in fields(PlanOptions)
            if _is_given(getattr(self, one.name), one.default)
        ]
        if self.label_encoding is not None:
            encodings = (INDEX, ONE_HOT, AS_STORED)
            self.label_encoding = choice("label_encoding", self.label_encoding, encodings)
        if self.vectors is not None:
            self.vectors = choice("vectors", self.vectors, ("dense", "sparse"))
        for name in ("decode", "shapes"):
            if not isinstance(getattr(self, name) or {}, Mapping):
                raise ArgumentError(f"`{name}` must have a value for each column, by its name.")
        self.labels = names("label", self.label)
        if self.weight is not None and not self.labels:
            raise ArgumentError("`weight` needs a `label`.")
        if self.levels is not None and len(self.labels) != 1:
            raise ArgumentError("`levels` needs exactly one `label`.")
        self.impute = _each(self.impute, lambda one: choice("impute", one, IMPUTATIONS))
        self.truncate = _each(self.truncate, lambda one: choice("truncate", one, (END, START)))
        self.normalize = _switch("normalize", self.normalize)
        self.encode = _switch("encode", self.encode)
        for name in VOCABULARY_OPTIONS:
            setattr(self, name, _each(getattr(self, name), lambda one, name=name: count(name, one)))
        if isinstance(self.stack, str):
            self.stack = choice("stack", self.stack, [ALL])
        elif isinstance(self.stack, Iterable) and not isinstance(self.stack, Mapping):
            raise ArgumentError(
                '`stack` must be `True`, "all", or groups of columns that each have a name.'
            )

    def shape_of(self, name: str) -> tuple[int | None, ...] | None:
        if (given := (self.shapes or {}).get(name)) is None:
            return None
        return checked_shape(name, given)


def checked_pad(pad: Any) -> str | int:
    pad = pad or RAGGED
    return choice("pad", pad, (RAGGED, LONGEST)) if isinstance(pad, str) else count("pad", pad)


def _is_given(value: Any, default: Any) -> bool:
    return value is not None and not (isinstance(value, str | bool) and value == default)


def _each(setting: Any, check: Any) -> Any:
    if isinstance(setting, Mapping):
        return {name: None if one is None else check(one) for name, one in setting.items()}
    return None if setting is None else check(setting)


def _switch(argument: str, setting: Switch) -> bool | Mapping[str, bool]:
    if setting is None or isinstance(setting, bool):
        return bool(setting)
    if not isinstance(setting, Mapping):
        return dict.fromkeys(names(argument, setting), True)
    for name, value in setting.items():
        if not isinstance(value, bool):
            hint = " Sizes go in `max_vocabulary` or `hash_buckets`." * (argument == "encode")
            raise ArgumentError(
                f'`{argument}` must be `True` or `False` for "{name}", not {as_given(value)}.{hint}'
            )
    return setting
