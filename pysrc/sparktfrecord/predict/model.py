"""Any kind of model as a private copy of a SavedModel, named after its content."""

import hashlib
import os
import shutil
import uuid
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyarrow import fs

from sparktfrecord.arguments import comma_separated
from sparktfrecord.errors import ArgumentError, ModelError, PathError
from sparktfrecord.files.locations import Location, private_folder
from sparktfrecord.files.uris import Resolver
from sparktfrecord.predict.keras_export import export_keras, load_keras, state_digest
from sparktfrecord.predict.signature import Signature, read_signature

_GRAPH_FILES = {"saved_model.pb", "saved_model.pbtxt"}
_MODEL_PARTS = {*_GRAPH_FILES, "variables", "assets"}
_OTHER_FRAMEWORKS = {
    ".joblib": "scikit-learn",
    ".pkl": "scikit-learn or XGBoost",
    ".bst": "XGBoost",
    ".pt": "PyTorch",
    ".pth": "PyTorch",
    ".onnx": "ONNX",
}
_COPY_BYTES = 8 << 20

_exported: dict[str, "Model"] = {}
_live: weakref.WeakKeyDictionary[Any, tuple[str, "Model"]] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Model:
    # Changes whenever the model does.
    key: str
    folder: Path
    signature: Signature


def prepare_model(
    model: Any, tags: str | Iterable[str], signature_name: str | None, resolver: Resolver
) -> Model:
    if not isinstance(model, str | os.PathLike):
        return _live_keras(model)
    location = resolver.one(model)
    if location.info().is_file and location.name not in _GRAPH_FILES:
        return _keras_file(location)
    found = _saved_model_folder(location.parent if location.name in _GRAPH_FILES else location)
    files = [file for name in sorted(_MODEL_PARTS) for file in _files_under(found / name)]
    key, folder = _copied(files, found)
    listed = comma_separated(tags) if isinstance(tags, str) else list(tags)
    return Model(key, folder, read_signature(folder, str(found), listed or [], signature_name))


def not_tensorflow(framework: str) -> ModelError:
    return ModelError(
        f"{framework} models are not supported. Give a TensorFlow SavedModel or a .keras file."
    )


def _live_keras(model: Any) -> Model:
    if not any(base.__module__.startswith("keras.") for base in type(model).__mro__):
        raise ArgumentError(
            "`model` must be a SavedModel folder, a .keras file or a Keras model, not "
            f"{type(model).__module__}.{type(model).__name__}."
        )
    digest = state_digest(model)
    if model not in _live or _live[model][0] != digest:
        _live[model] = digest, (export := _export(model, uuid.uuid4().hex))
        # It goes once the model has changed or gone, and no job is using it.
        weakref.finalize(export, shutil.rmtree, export.folder, ignore_errors=True)
    return _live[model][1]


def _keras_file(file: Location) -> Model:
    suffix = Path(file.name).suffix.lower()
    if suffix != ".keras":
        raise not_tensorflow(_OTHER_FRAMEWORKS.get(suffix, f'"{suffix or file.name}"'))
    key, folder = _copied([file], file.parent)
    if key not in _exported:
        _exported[key] = _export(load_keras(folder / file.name, str(file)), f"{key}-exported")
    return _exported[key]


def _export(model: Any, key: str) -> Model:
    folder = private_folder() / key
    return Model(key, folder, export_keras(model, folder))


def _saved_model_folder(location: Location) -> Location:
    """Return the folder itself, or the highest of its numbered versions that is complete."""
    if not location.exists():
        raise PathError(f"The model {location} does not exist. Check the path.")
    names = [entry.base_name for entry in location.entries()]
    if _GRAPH_FILES & set(names):
        return location
    for version in sorted(filter(str.isdecimal, names), key=int, reverse=True):
        if any((location / version / name).exists() for name in _GRAPH_FILES):
            return location / version
    for name in names:
        if framework := _OTHER_FRAMEWORKS.get(Path(name).suffix):
            raise not_tensorflow(framework)
    raise ModelError(
        f"{location} holds no saved_model.pb and no numbered versions. Give the folder of a "
        "SavedModel, or a .keras file."
    )


def _files_under(location: Location) -> Iterator[Location]:
    kind = location.info().type
    if kind == fs.FileType.File:
        yield location
    elif kind == fs.FileType.Directory:
        for entry in location.entries():
            yield from _files_under(location / entry.base_name)


def _copied(files: list[Location], root: Location) -> tuple[str, Path]:
    """Copy files, so that a lazy table keeps its model even if they change."""
    digest, draft = hashlib.sha256(), private_folder() / uuid.uuid4().hex
    for file in files:
        target = draft / file.relative_to(root)
        target.parent.mkdir(parents=True, exist_ok=True)
        digest.update(file.relative_to(root).encode())
        with file.explained("copy"), file.open() as source, target.open("wb") as copy:
            while content := source.read(_COPY_BYTES):
                digest.update(content)
                copy.write(content)
    key = digest.hexdigest()[:24]
    if (folder := private_folder() / key).exists():
        shutil.rmtree(draft)
    else:
        draft.rename(folder)
    return key, folder
