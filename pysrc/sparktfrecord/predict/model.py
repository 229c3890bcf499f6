"""Any kind of model as a private copy of a SavedModel, named after its content."""

import hashlib
import json
import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from pyarrow import fs

from sparktfrecord.arguments import comma_separated, import_extra, names
from sparktfrecord.errors import ArgumentError, ModelError, PathError
from sparktfrecord.features.plan import Plan
from sparktfrecord.features.plan_file import IN_MODEL, load_plan
from sparktfrecord.files.locations import Location, private_folder
from sparktfrecord.files.uris import Resolver
from sparktfrecord.predict.keras_export import export_keras, load_keras, state_digest
from sparktfrecord.predict.other_backends import export_elsewhere, is_other_backend, save_live
from sparktfrecord.predict.runtime import import_op_libraries
from sparktfrecord.predict.signature import Signature, read_signature

GRAPH_FILES = {"saved_model.pb", "saved_model.pbtxt"}
_MODEL_PARTS = {*GRAPH_FILES, "variables", "assets", "assets.extra", "fingerprint.pb"}
_OTHER_FRAMEWORKS = {
    ".joblib": "scikit-learn",
    ".pkl": "scikit-learn or XGBoost",
    ".bst": "XGBoost",
    ".pt": "PyTorch",
    ".pth": "PyTorch",
    ".onnx": "ONNX",
}
_COPY_BYTES = 8 << 20

_exported: dict[str, Signature] = {}
_live: weakref.WeakKeyDictionary[Any, tuple[Any, "Model"]] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Model:
    # Changes whenever the model does.
    key: str
    folder: Path
    signature: Signature
    is_live: bool = False

    def stored_plan(self) -> tuple[Plan, dict[str, list[str]] | None] | None:
        """Return the plan that it was exported with, and which tensors fill each input."""
        if not (file := self.folder / IN_MODEL).exists():
            return None
        plan = load_plan(content := file.read_bytes(), f"the model's {IN_MODEL}")
        inputs = json.loads(content).get("model_inputs") or {}
        # Another signature may have other inputs.
        return plan, inputs if set(inputs) == {one.name for one in self.signature.inputs} else None


def prepare_model(
    model: Any,
    tags: str | Iterable[str],
    signature_name: str | None,
    resolver: Resolver,
    op_libraries: str | Iterable[str] | None = None,
) -> Model:
    import_extra("tensorflow", "tensorflow")
    import_op_libraries(libraries := names("op_libraries", op_libraries))
    if not isinstance(model, str | os.PathLike):
        return _live_keras(model, libraries)
    location = resolver.one(model)
    if location.info().is_file and location.name not in GRAPH_FILES:
        return _keras_file(location, libraries)
    found = _saved_model_folder(location.parent if location.name in GRAPH_FILES else location)
    key, folder = _copied(list(model_files(found)), found)
    listed = comma_separated(tags) if isinstance(tags, str) else list(tags)
    signature = read_signature(folder, str(found), listed or [], signature_name)
    return Model(key, folder, replace(signature, op_libraries=libraries))


def model_files(folder: Location) -> Iterator[Location]:
    return (file for name in sorted(_MODEL_PARTS) for file in _files_under(folder / name))


def not_tensorflow(framework: str) -> ModelError:
    return ModelError(
        f"{framework} models are not supported. Give a TensorFlow SavedModel or a .keras file."
    )


def _live_keras(model: Any, libraries: tuple[str, ...]) -> Model:
    if not any(base.__module__.startswith("keras.") for base in type(model).__mro__):
        kind = f"{type(model).__module__}.{type(model).__name__}".removeprefix("builtins.")
        raise ArgumentError(
            f"The model must be a SavedModel folder, a .keras file or a Keras model, not {kind}."
        )
    key = uuid.uuid4().hex
    folder = private_folder() / key
    with tempfile.TemporaryDirectory() as scratch:
        if is_other_backend():
            digest, objects = save_live(model, file := Path(scratch) / "model.keras")
            export = partial(export_elsewhere, file, "the Keras model", objects, libraries, folder)
        else:
            digest, export = state_digest(model), partial(export_keras, model, folder)
        if model not in _live or _live[model][0] != (digest, libraries):
            exported = Model(key, folder, replace(export(), op_libraries=libraries), is_live=True)
            _live[model] = (digest, libraries), exported
            # It goes once the model has changed or gone, and no job is using it.
            weakref.finalize(exported, shutil.rmtree, folder, ignore_errors=True)
    return _live[model][1]


def _keras_file(file: Location, libraries: tuple[str, ...]) -> Model:
    suffix = Path(file.name).suffix.lower()
    if suffix != ".keras":
        raise not_tensorflow(_OTHER_FRAMEWORKS.get(suffix, f'"{suffix or file.name}"'))
    key, copy = _copied([file], file.parent)
    folder = private_folder() / f"{key}-exported"
    if key not in _exported and is_other_backend():
        _exported[key] = export_elsewhere(copy / file.name, str(file), None, libraries, folder)
    elif key not in _exported:
        _exported[key] = export_keras(load_keras(copy / file.name, str(file)), folder)
    return Model(folder.name, folder, replace(_exported[key], op_libraries=libraries))


def _saved_model_folder(location: Location) -> Location:
    """Return the folder itself, or the highest of its numbered versions that is complete."""
    if not location.exists():
        raise PathError(f"The model {location} does not exist. Check the path.")
    held = [entry.base_name for entry in location.entries()]
    if GRAPH_FILES & set(held):
        return location
    for version in sorted(filter(str.isdecimal, held), key=int, reverse=True):
        if any((location / version / name).exists() for name in GRAPH_FILES):
            return location / version
    for name in held:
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
