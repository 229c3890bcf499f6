"""Which steps the options ask of one tensor: filling, encoding, scaling and padding."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from sparktfrecord.arguments import as_given
from sparktfrecord.errors import ArgumentError
from sparktfrecord.features.options import (
    MEAN,
    MEDIAN,
    MODE,
    START,
    VOCABULARY_OPTIONS,
    PlanOptions,
)
from sparktfrecord.features.tensors import Scaling, Tensor
from sparktfrecord.features.values import as_tensor_values
from sparktfrecord.features.vocabulary import Vocabulary
from sparktfrecord.schema.types import type_name
from sparktfrecord.sources.json_values import parsed_times


@dataclass(frozen=True)
class Settings:
    """Reads options that are one value or by column. A struct's name stands for its members."""

    options: PlanOptions
    tensor: Tensor

    def value(self, argument: str) -> Any:
        setting = getattr(self.options, argument)
        if not isinstance(setting, Mapping):
            return setting
        return setting.get(self.tensor.name, setting.get(self.tensor.column.name))

    def is_named(self, argument: str) -> bool:
        is_by_column = isinstance(getattr(self.options, argument), Mapping)
        value = self.value(argument)
        return is_by_column and value is not None and (value is not False or argument == "fill")

    def applies(self, argument: str, suits: bool, can: bool, why_not: str) -> bool:
        """Say whether a step applies.

        A setting for all columns applies only to those that it `suits`, and a column that is named
        must be able to take it.
        """
        if not self.is_named(argument):
            return suits and can and bool(self.value(argument))
        if not can:
            raise ArgumentError(f'`{argument}` names "{self.tensor.name}", {why_not}.')
        return True


def with_steps(tensor: Tensor, options: PlanOptions, is_stacked: bool, is_feature: bool) -> Tensor:
    """Add the steps that the options ask for. What must be learned from the rows is left empty."""
    settings = Settings(options, tensor)
    if is_feature:
        tensor = _imputed(_normalized(_encoded(tensor, settings), settings), settings, is_stacked)
    # A value given for all would invent labels and weights, and hide that an id is missing.
    takes_any_fill = is_feature and not tensor.vocabulary and not tensor.imputation
    if takes_any_fill or settings.is_named("fill"):
        tensor = _filled(tensor, settings, is_stacked)
    keeps_end = settings.value("truncate") == START and settings.applies(
        "truncate", True, isinstance(tensor.pad, int), "but `pad` gives it no length"
    )
    pad_value = _scalar("pad_value", settings, tensor.spec.type)
    return replace(
        tensor, keeps_end=keeps_end, pad_value=None if pad_value is None else pad_value.as_py()
    )


def _encoded(tensor: Tensor, settings: Settings) -> Tensor:
    is_asked = any(map(settings.is_named, VOCABULARY_OPTIONS)) or settings.applies(
        "encode", tensor.type == pa.binary(), tensor.sparse_size is None, "a sparse vector"
    )
    if not is_asked:
        return tensor
    is_limited = settings.is_named("max_vocabulary") or settings.is_named("min_count")
    options = settings.options
    are_all_general = not isinstance(options.hash_buckets, Mapping) and any(
        isinstance(one, int) for one in (options.max_vocabulary, options.min_count)
    )
    buckets = settings.value("hash_buckets")
    if buckets and (is_limited if settings.is_named("hash_buckets") else are_all_general):
        raise ArgumentError(
            f'"{tensor.name}" would be hashed, and then has no vocabulary for `max_vocabulary` or '
            "`min_count` to limit. Give these options by column."
        )
    return replace(tensor, vocabulary=Vocabulary(buckets=None if is_limited else buckets))


def _normalized(tensor: Tensor, settings: Settings) -> Tensor:
    # Arrays of whole numbers are most often ids.
    suits = not (tensor.shape and tensor.is_whole)
    can = tensor.type != pa.binary() and not tensor.vocabulary and tensor.sparse_size is None
    why_not = "which is encoded" if tensor.vocabulary else "which does not hold dense numbers"
    if not settings.applies("normalize", suits, can, why_not):
        return tensor
    data_type = pa.float64() if tensor.is_whole else tensor.type
    return replace(tensor, scaling=Scaling(), type=data_type, is_whole=False)


def _imputed(tensor: Tensor, settings: Settings, is_stacked: bool) -> Tensor:
    method = settings.value("impute")
    if settings.is_named("fill") and settings.is_named("impute"):
        raise ArgumentError(f'`fill` and `impute` both name "{tensor.name}". Choose one.')
    suits = not (tensor.shape or tensor.vocabulary or settings.is_named("fill"))
    can = method == MODE or not (
        tensor.type == pa.binary() or (tensor.vocabulary and method == MEAN)
    )
    if not settings.applies("impute", suits, can, f'which has no {method}. Use "mode"'):
        return tensor
    is_time = pa.types.is_temporal(tensor.feature.type)
    may_be_fraction = method == MEAN or (method == MEDIAN and is_stacked and not tensor.vocabulary)
    if tensor.is_whole and may_be_fraction and not is_time:
        # Learning narrows this to float32 if the values allow.
        tensor = replace(tensor, type=pa.float64())
    return replace(tensor, imputation=method)


def _filled(tensor: Tensor, settings: Settings, is_stacked: bool) -> Tensor:
    value = settings.value("fill")
    is_fraction = isinstance(value, float | np.floating) and not float(value).is_integer()
    if is_stacked and is_fraction and tensor.type == pa.int64() and not tensor.vocabulary:
        tensor = replace(tensor, type=pa.float32())
    return replace(tensor, fill=_scalar("fill", settings, tensor.type))


def _scalar(argument: str, settings: Settings, data_type: pa.DataType) -> pa.Scalar | None:
    """A value given for all features applies to those whose type it fits."""
    if (value := settings.value(argument)) is None:
        return None
    own_type, is_named = settings.tensor.feature.type, settings.is_named(argument)
    with contextlib.suppress(pa.ArrowException):
        given = pa.array([value])
        if pa.types.is_temporal(own_type) and is_named and isinstance(value, str):
            given = parsed_times(given)
        if pa.types.is_temporal(given.type):
            if pa.types.is_temporal(own_type):
                return as_tensor_values(given.cast(own_type), data_type)[0]
        elif isinstance(value, str | bytes) == (data_type == pa.binary()):
            return as_tensor_values(given, data_type)[0]
    if is_named:
        raise ArgumentError(
            f'`{argument}` gives {as_given(value)} for "{settings.tensor.name}", whose type is '
            f"{type_name(own_type)}. Give a value of that type."
        )
    return None
