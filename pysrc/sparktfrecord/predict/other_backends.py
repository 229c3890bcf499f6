"""Exporting a Keras model from JAX or PyTorch, in a process whose backend is TensorFlow."""

import hashlib
import os
import pickle
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from sparktfrecord.arguments import import_extra
from sparktfrecord.errors import ModelError
from sparktfrecord.predict.keras_export import export_keras, first_line, load_keras
from sparktfrecord.predict.runtime import import_op_libraries
from sparktfrecord.predict.signature import Signature


def is_other_backend() -> bool:
    return bool(import_extra("keras", "tensorflow").backend.backend() != "tensorflow")


def save_live(model: Any, file: Path) -> tuple[str, bytes]:
    """Return a digest of what was saved, and the model's own classes and functions, pickled."""
    import keras

    own = dict(keras.saving.get_custom_objects())
    for layer in model._flatten_layers():
        parts: list[Any] = [type(layer), getattr(layer, "activation", None)]
        for part in parts:
            if hasattr(part, "__name__") and not str(part.__module__).startswith("keras."):
                own[part.__name__] = part
    objects = import_extra("cloudpickle", "tensorflow").dumps(own) if own else pickle.dumps({})
    model.save(file)
    with zipfile.ZipFile(file) as saved:
        # The metadata has the time of saving.
        members = [saved.read(name) for name in saved.namelist() if name != "metadata.json"]
    return hashlib.sha256(b"".join([objects, *members])).hexdigest(), objects


def export_elsewhere(
    file: Path, source: str, objects: bytes | None, libraries: tuple[str, ...], folder: Path
) -> Signature:
    """A file that comes with no `objects` is not ours, and is loaded in safe mode."""
    with tempfile.TemporaryDirectory() as scratch:
        answer = Path(scratch) / "answer"
        paths = os.pathsep.join([str(Path(__file__).parents[2]), *sys.path])
        child = subprocess.run(
            [sys.executable, "-m", __name__],
            input=pickle.dumps((file, source, objects, libraries, folder, answer)),
            env=os.environ | {"KERAS_BACKEND": "tensorflow", "PYTHONPATH": paths},
            capture_output=True,
        )
        if not answer.exists():
            reason = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise ModelError(f"TensorFlow failed while exporting {source}: {reason}")
        found: Signature | ModelError = pickle.loads(answer.read_bytes())
    if isinstance(found, ModelError):
        raise found
    return found


def _export_here() -> None:
    file, source, objects, libraries, folder, answer = pickle.load(sys.stdin.buffer)
    found: Signature | ModelError
    try:
        import_op_libraries(libraries)
        found = export_keras(
            load_keras(file, source, None if objects is None else pickle.loads(objects)), folder
        )
    except ModelError as error:
        found = error
    except Exception as error:  # A layer's own code can raise anything.
        found = ModelError(
            f"Scoring runs on TensorFlow, where {source} fails: {first_line(error)} Write its "
            "custom layers with keras.ops, and give each a get_config()."
        )
    answer.write_bytes(pickle.dumps(found))


if __name__ == "__main__":
    _export_here()
