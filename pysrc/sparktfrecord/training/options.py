"""The options that the three batch functions share: the plan's, and those for the order of rows."""

import difflib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, TypeVar

from sparktfrecord.arguments import choice, count
from sparktfrecord.errors import ArgumentError
from sparktfrecord.features.options import Names, PlanOptions

TENSORFLOW, NUMPY, TORCH, JAX = "tensorflow", "numpy", "torch", "jax"

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass
class Options(PlanOptions):
    """`tfrecord_batches()` says what each means."""

    batch_size: int = 32
    plan: Any = None
    bucket_by: str | None = None
    shuffle: bool | None = None
    seed: int | None = None
    output: str = TENSORFLOW
    validation_split: float | None = None
    split_by: Names = None
    validation: Any = None
    balance: Any = None
    mix: Any = None
    num_shards: int | None = None
    shard_index: int = 0
    initial_epoch: int = 0
    initial_step: int = 0
    drop_remainder: bool = False
    shuffle_bytes: int = 128 << 20
    cache_dir: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.plan is not None and (given := set(self.plan_arguments) - {"label"}):
            raise ArgumentError(f"`plan` already settles `{min(given)}`. Leave one of them out.")
        self.output = choice("output", self.output, (TENSORFLOW, NUMPY, TORCH, JAX))
        self.batch_size = count("batch_size", self.batch_size)
        self.shuffle_bytes = count("shuffle_bytes", self.shuffle_bytes)
        # Never a random one, so that all workers, and a resumed run, have the same order.
        self.seed = self.seed or 0
        for name in ("seed", "shard_index", "initial_epoch", "initial_step"):
            setattr(self, name, count(name, getattr(self, name), minimum=0))
        if self.num_shards is not None:
            self.num_shards = count("num_shards", self.num_shards)
        if self.shard_index >= (self.num_shards or 1):
            raise ArgumentError(
                f"`shard_index` counts from 0, so it must be below {self.num_shards or 1}."
            )
        if self.validation_split is not None and not 0 < self.validation_split < 1:
            raise ArgumentError("`validation_split` must lie between 0 and 1.")
        if self.split_by is not None and self.validation_split is None:
            raise ArgumentError("`split_by` needs a `validation_split`.")
        if self.validation is not None and self.validation_split is not None:
            raise ArgumentError("Give `validation` or `validation_split`, and not both.")
        self.balance = self.balance.tolist() if hasattr(self.balance, "tolist") else self.balance
        if self.balance and self.mix is not None:
            raise ArgumentError("Give `balance` or `mix`, and not both.")


def options_of(given: Mapping[str, Any]) -> Options:
    known = [field.name for field in fields(Options)]
    if unknown := [name for name in given if name not in known]:
        alike = difflib.get_close_matches(unknown[0], known, 1, 0.75)
        remedy = (
            f"Did you mean `{alike[0]}`?" if alike else "The function's help lists its options."
        )
        raise ArgumentError(f'"{unknown[0]}" is not an option. {remedy}')
    return Options(**given)


def shows_options(function: Function) -> Function:
    """List the options in the signature of a function that takes them as `**options`."""
    signature = inspect.signature(function)
    *own, _ = signature.parameters.values()
    options = [
        inspect.Parameter(one.name, inspect.Parameter.KEYWORD_ONLY, default=one.default)
        for one in fields(Options)
        if one.name not in signature.parameters
    ]
    vars(function)["__signature__"] = signature.replace(parameters=own + options)
    return function
