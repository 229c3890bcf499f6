"""Batches of NumPy, PyTorch or JAX arrays, for a loop of one's own, a `DataLoader` or Keras."""

import sys
import threading
import types
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from functools import cache
from multiprocessing.context import get_spawning_popen
from typing import Any

from sparktfrecord.arguments import count, import_extra
from sparktfrecord.errors import ArgumentError
from sparktfrecord.training.array_forms import NARROW, batches_in
from sparktfrecord.training.keras_inputs import match_inputs_by_key
from sparktfrecord.training.loader import Loader, peek_steps
from sparktfrecord.training.options import JAX, TORCH
from sparktfrecord.training.order import Steps
from sparktfrecord.training.progress import Progress


class ArrayBatches:
    """Each pass over it is the next epoch."""

    # What Keras asks of a PyDataset. The batches are already made on threads.
    workers, use_multiprocessing, max_queue_size = 1, False, 10

    def __init__(self, loader: Loader, keeps_alive: Any, epoch: int, step: int) -> None:
        self._loader, self._data, self._progress = loader, keeps_alive, Progress(epoch, step)
        self.plan, self.levels = loader.plan, loader.plan.levels
        self._bundles = loader.bundles()
        self._fixed_share: tuple[int, int] | None = None
        # The epoch and the next step of the latest pass, and how many passes workers had made.
        self._latest: tuple[int, int] | None = None
        self._worker_passes = 0
        # Where a worker resumes, if it was given a state of its own.
        self._own_start: tuple[int, int] | None = None
        self._for_keras: _KerasEpoch | None = None
        if loader.options.output in (TORCH, JAX):
            import_extra(loader.options.output, loader.options.output)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Pass for a dataset of Keras and of PyTorch, with no need to import either."""
        keras, torch = sys.modules.get("keras"), sys.modules.get("torch.utils.data")
        bases = (keras and keras.utils.PyDataset, torch and torch.IterableDataset)
        return _posing_as(tuple(base for base in bases if base))

    def __reduce__(self) -> tuple[Any, ...]:
        # A spawned worker is in no process group, so it cannot ask for its rank.
        is_spawning = get_spawning_popen() is not None
        own = {
            "_data": None,
            "_for_keras": None,
            "_fixed_share": self._share if is_spawning else None,
        }
        return object.__new__, (ArrayBatches,), vars(self) | own

    def __repr__(self) -> str:
        return self._loader.text(self._steps)

    def __len__(self) -> int:
        return len(self._steps)

    def __iter__(self) -> Iterator[Any]:
        return self._pass(self._loader.options.output)

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that epoch, counting from 0."""
        self._progress.set_epoch(self._share[1], epoch)
        self._settle()

    def state_dict(self) -> dict[str, int]:
        """Return where the batches stand: just after the last one that was taken."""
        if _worker() is None and self._progress.worker_passes(self._share[1]) > self._worker_passes:
            raise ArgumentError(
                "A DataLoader's workers read ahead, so the batches cannot tell how many were "
                "taken. Save your own epoch and step for `initial_epoch` and `initial_step`, or "
                "use no workers: the batches have threads of their own."
            )
        epoch, step = self._latest or self._start(joins=False)
        is_over = step >= len(self) and _worker() is None
        return {"epoch": epoch + is_over, "step": 0 if is_over else step} | self._identity

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Make the next pass start there. The number of shards may have changed."""
        for name, value in self._identity.items():
            if state.get(name, value) != value:
                raise ArgumentError(
                    f"The state is of batches whose `{name}` was {state[name]}, and here it is "
                    f"{value}, so its step has other rows. Make the batches as they were."
                )
        epoch, step = (count(name, state.get(name), minimum=0) for name in ("epoch", "step"))
        if _worker() is None:
            self._progress.start_at(self._share[1], epoch, step)
            self._settle()
        else:
            self._own_start = self._latest = epoch, step

    # The rest of what Keras asks of a PyDataset.

    @property
    def num_batches(self) -> int:
        return self._for_keras.steps if self._for_keras else len(self)

    def on_epoch_begin(self) -> None:
        self.on_epoch_end()
        steps = len(self) - self._progress.next_start(self._share[1])[1]
        self._for_keras = _KerasEpoch(lambda: self._pass(_keras_form()), steps)

    def on_epoch_end(self) -> None:
        self._for_keras = None

    def __getitem__(self, step: int) -> Any:
        """Give a batch of the next epoch. During an epoch of Keras, give the next that is due."""
        match_inputs_by_key()
        if for_keras := self._for_keras:
            return for_keras.next_batch()
        step, epoch = range(len(self))[step], self._progress.next_start(self._share[1])[0]
        with closing(self._batches(epoch, range(step, step + 1), _keras_form())) as batches:
            return next(batches)

    @property
    def _share(self) -> tuple[int, int]:
        options, group = self._loader.options, sys.modules.get("torch.distributed")
        if self._fixed_share:
            return self._fixed_share
        if options.num_shards is None and group and group.is_available() and group.is_initialized():
            return group.get_world_size(), group.get_rank()
        if options.num_shards is None and options.output == JAX:
            return sys.modules["jax"].process_count(), sys.modules["jax"].process_index()
        return options.num_shards or 1, options.shard_index

    @property
    def _steps(self) -> Steps:
        return self._loader.steps(*self._share)

    @property
    def _identity(self) -> dict[str, int]:
        steps, loader = self._steps, self._loader
        size = steps.batch_size * steps.num_shards
        found = {"rows": steps.rows, "global batch size": size, "seed": loader.options.seed or 0}
        return found | {
            "shuffle": int(loader.shuffles),
            "shuffle_bytes": loader.options.shuffle_bytes,
        }

    def _settle(self) -> None:
        self._latest, self._worker_passes = None, self._progress.worker_passes(self._share[1])

    def _start(self, joins: bool) -> tuple[int, int]:
        """Workers take steps in turn, which is also how a `DataLoader` hands them out."""
        shard, worker = self._share[1], _worker()
        if worker is None:
            return self._progress.next_start(shard)
        if not joins:
            epoch, step = self._progress.next_start(shard)
            return self._own_start or (epoch, step + worker.id)
        epoch, step = self._progress.join(shard, worker.id, (worker.seed - worker.id) % 2**62)
        start, self._own_start = self._own_start or (epoch, step + worker.id), None
        return start

    def _pass(self, form: str) -> Iterator[Any]:
        worker, (epoch, first) = _worker(), self._start(joins=True)
        wanted = range(first, len(self), worker.num_workers if worker else 1)
        self._settle()
        self._latest, last_peek = (epoch, first), peek_steps(wanted)

        def move_on() -> None:
            if worker is None or worker.id == 0:
                self._progress.start_at(self._share[1], epoch + 1, 0)

        def batches() -> Iterator[Any]:
            if not wanted:
                move_on()
            with closing(self._batches(epoch, wanted, form)) as all_batches:
                for taken, batch in enumerate(all_batches):
                    if taken == last_peek:
                        move_on()
                    self._latest = epoch, wanted[taken] + wanted.step
                    yield batch

        return batches()

    def _batches(self, epoch: int, wanted: range, form: str) -> Generator[Any, None, None]:
        bundles = self._bundles
        with closing(self._loader.blocks(bundles, self._steps, epoch, wanted)) as blocks:
            for block in blocks:
                yield from batches_in(block, bundles, form)


class _KerasEpoch:
    """Keras asks for batches by number and in its own random order. It gets them in ours."""

    def __init__(self, new_pass: Callable[[], Iterator[Any]], steps: int) -> None:
        self._new_pass, self.steps = new_pass, steps
        self._batches: Iterator[Any] = iter(())
        self._lock = threading.Lock()

    def next_batch(self) -> Any:
        with self._lock:
            while (batch := next(self._batches, None)) is None:
                self._batches = self._new_pass()
            return batch


@cache
def _posing_as(bases: tuple[type, ...]) -> type:
    return types.new_class("Batches", (ArrayBatches, *bases)) if bases else ArrayBatches


def _worker() -> Any:
    torch = sys.modules.get("torch.utils.data")
    return torch and torch.get_worker_info()


def _keras_form() -> str:
    keras = sys.modules.get("keras")
    return NARROW if keras and keras.backend.backend() == JAX else "numpy"
