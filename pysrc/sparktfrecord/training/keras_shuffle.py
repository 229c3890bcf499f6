"""Sparing `fit()` its warning about `shuffle` when our batches are shuffled already."""

import functools
import sys
from typing import Any


def mark_as_shuffled(dataset: Any) -> None:
    """`fit()` shuffles by default, and warns that it cannot do so for a `tf.data.Dataset`.

    A warnings filter would hide that for every other dataset too, where it may be deserved.
    """
    dataset._is_shuffled_by_sparktfrecord = True
    # TensorFlow has imported Keras by now, if it is installed.
    adapters = sys.modules.get("keras.src.trainers.data_adapters")
    if hasattr(adapters, "get_data_adapter"):
        _patch(adapters)


@functools.cache
def _patch(adapters: Any) -> None:
    get_adapter = adapters.get_data_adapter

    @functools.wraps(get_adapter)
    def without_shuffle(*arguments: Any, **options: Any) -> Any:
        if options.get("shuffle") and hasattr(options.get("x"), "_is_shuffled_by_sparktfrecord"):
            options["shuffle"] = False
        return get_adapter(*arguments, **options)

    adapters.get_data_adapter = without_shuffle
