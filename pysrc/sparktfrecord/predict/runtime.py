"""Loading and running SavedModels, once for each process.

The graph loader serves TensorFlow 1 and 2 alike, including models that `tf.saved_model.load`
refuses under Keras 3.
"""

import importlib
import multiprocessing
import os
import re
import threading
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

from sparktfrecord.errors import ModelError, ModelInputError, SetupError
from sparktfrecord.predict.signature import Signature
from sparktfrecord.threads import in_background

MODELS_KEPT = 4
# How the names of well-known libraries' operations start.
_OP_LIBRARIES = {
    "tensorflow_text": "TFText>|TFSentencepiece|Sentencepiece|Wordpiece|CaseFold|NormalizeUTF8|"
    "RegexSplitWith|WhitespaceTokenize|UnicodeScriptTokenize",
    "tensorflow_decision_forests": "SimpleML",
    "tensorflow_addons": "Addons>",
    "tensorflow_io": "IO>",
    "scann": "Scann>",
}

_loading = threading.Lock()
# The process that holds this worker's GPUs, and which those are.
_gpu_process: dict[tuple[str, ...], ProcessPoolExecutor] = {}


@dataclass(frozen=True)
class Runner:
    folder: str
    signature: Signature
    # 0 lets TensorFlow take every core.
    threads: int = 0
    gpu_count: int = 0

    def load(self) -> None:
        self._session()

    def __call__(self, tensors: list[np.ndarray]) -> list[np.ndarray]:
        import tensorflow as tf

        signature = self.signature
        feeds = {port.tensor: one for port, one in zip(signature.inputs, tensors, strict=True)}
        try:
            return list(self._session().run([port.tensor for port in signature.outputs], feeds))
        except (tf.errors.InvalidArgumentError, tf.errors.OutOfRangeError, ValueError) as error:
            raise ModelInputError(f"The model refused its input: {_reason(error)}") from None
        except tf.errors.OpError as error:
            raise ModelError(f"The model failed: {_reason(error)}") from None

    def _session(self) -> Any:
        with _loading:
            import_op_libraries(self.signature.op_libraries)
            return _load(self.folder, self.signature.tags, self.threads, self.gpu_count)


@cache
def import_op_libraries(libraries: tuple[str, ...]) -> None:
    """Each is a module's name, or a shared library's path."""
    for library in libraries:
        import tensorflow as tf

        is_file = library.endswith((".so", ".dylib", ".dll"))
        try:
            (tf.load_op_library if is_file else importlib.import_module)(library)
        except (ImportError, tf.errors.OpError) as error:
            raise SetupError(
                f'`op_libraries` names "{library}", which cannot be loaded here: {error}. '
                "Install it on the driver and on every executor."
            ) from None


@lru_cache(MODELS_KEPT)
def _load(folder: str, tags: tuple[str, ...], threads: int, gpu_count: int) -> Any:
    import tensorflow as tf

    config = tf.compat.v1.ConfigProto(
        intra_op_parallelism_threads=threads,
        inter_op_parallelism_threads=threads,
        device_count={"GPU": gpu_count},
        allow_soft_placement=True,
        gpu_options={"allow_growth": True},
    )
    session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
    if gpu_count and not any(device.device_type == "GPU" for device in session.list_devices()):
        raise ModelError(
            "GPUs were asked for, but TensorFlow finds none here. Install its GPU build, or ask "
            "for no GPUs."
        )
    from tensorflow.python.saved_model.loader_impl import SavedModelLoader

    try:
        SavedModelLoader(folder).load(session, list(tags), clear_devices=True)
    except (tf.errors.OpError, OSError, ValueError, KeyError, RuntimeError) as error:
        if unknown := re.search(r"Op type not registered '(.+?)'", str(error)):
            raise _unknown_operation(unknown[1]) from None
        raise ModelError(f"TensorFlow cannot load the model: {_reason(error)}") from None
    return session


def _unknown_operation(name: str) -> ModelError:
    known = [library for library, pattern in _OP_LIBRARIES.items() if re.match(pattern, name)]
    library = f'"{known[0]}"' if known else "its module or shared library"
    return ModelError(
        f'The model has the operation "{name}", which this TensorFlow lacks. Name {library} in '
        "`op_libraries`."
    )


def _reason(error: Exception) -> str:
    """Cut TensorFlow's message down to the line that says what is wrong."""
    text = str(getattr(error, "message", error)).partition("Original stack trace")[0]
    lines = [line.strip() for line in re.sub(r"\[\[.*\]\]|\{\{.*?\}\}", "", text).splitlines()]
    noise = ("Graph execution error", "Detected at node", "Node: ", "File ", "0 ", "2 root")
    return next((one for one in reversed(lines) if one and not one.startswith(noise)), text)[:400]


@dataclass(frozen=True)
class OnGpus:
    """Runs in a process of its own that sees only `addresses`.

    CUDA fixes a process's GPUs for good, and Spark may give a reused worker others.
    """

    runner: Runner
    addresses: tuple[str, ...]

    def load(self) -> None:
        self.process().submit(self.runner.load).result()

    def __call__(self, tensors: list[np.ndarray]) -> list[np.ndarray]:
        return self.process().submit(self.runner, tensors).result()

    def process(self) -> ProcessPoolExecutor:
        if self.addresses not in _gpu_process:
            while _gpu_process:
                _gpu_process.popitem()[1].shutdown()
            context = multiprocessing.get_context("spawn")
            _gpu_process[self.addresses] = ProcessPoolExecutor(1, context, _bind, (self.addresses,))
        return _gpu_process[self.addresses]


def _bind(addresses: tuple[str, ...]) -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(addresses)
    in_background(_end_with_parent)


def _end_with_parent() -> None:
    """Spark kills its workers outright, which would leave this process holding a GPU."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
