"""`export_model()`."""

from collections.abc import Iterable
from typing import Any

from sparktfrecord.errors import ArgumentError, PathExistsError
from sparktfrecord.features.plan_file import IN_MODEL, as_plan, dump_plan
from sparktfrecord.files.locations import Location
from sparktfrecord.files.uris import PathLike, Resolver
from sparktfrecord.predict.binding import Inputs
from sparktfrecord.predict.matching import Matching
from sparktfrecord.predict.model import GRAPH_FILES, model_files, prepare_model
from sparktfrecord.tfrecord.transaction import Transaction

_GRAPH = "saved_model.pb"
_COPY_BYTES = 8 << 20


def export_model(
    model: Any,
    path: PathLike,
    plan: Any,
    *,
    inputs: Inputs = None,
    overwrite: bool = False,
    op_libraries: str | Iterable[str] | None = None,
    filesystem: Any = None,
) -> None:
    """Save a model as a SavedModel that carries its plan, so that scoring needs no argument.

    The graph takes the plan's tensors, as it did in training. Other programs, such as TensorFlow
    Serving, pass over the plan and must be given those tensors.

    Args:
        model: Any model that `spark_tf_predict()` takes.
        path: The folder to make.
        plan: The training batches, their plan, or its file.
        inputs: Which of the plan's tensors fill which input, if their names do not tell.
        overwrite: Replace a SavedModel that is there. Other files in the folder stay.
        op_libraries: As for `spark_tf_predict()`.
        filesystem: A pyarrow or fsspec file system that `path` is on.
    """
    resolver = Resolver()
    plan, folder = as_plan(plan, resolver), resolver.on(filesystem).one(path, for_writing=True)
    if folder.name.lower().endswith((".keras", ".h5")):
        raise ArgumentError(
            f"`path` must name a folder: a file such as {folder.name} holds no plan."
        )
    _refuse_taken(folder, overwrite)
    prepared = prepare_model(model, "serve", None, resolver, op_libraries)
    feeds = Matching(prepared, plan, inputs, resolver).feeds
    stored_inputs = {feed.port.key: [one.name for one in feed.columns] for feed in feeds}
    copy = resolver.one(prepared.folder)
    # The graph goes in last, since it is what makes a folder a model.
    names = sorted({*(one.relative_to(copy) for one in model_files(copy)), IN_MODEL})
    names.sort(key=GRAPH_FILES.__contains__)
    with Transaction(folder / _GRAPH, is_folder=False) as transaction:
        staged = {name: str(number) for number, name in enumerate(names)}
        for name, staged_name in staged.items():
            target = transaction.staging / staged_name
            if name == IN_MODEL:
                target.write_bytes(dump_plan(plan, model_inputs=stored_inputs))
            else:
                copy_file(copy / name, target)
        with transaction.turn():
            _refuse_taken(folder, overwrite)
            for name in names:
                (folder / name).parent.make_folder()
            transaction.commit_in_place(
                staged, [one.relative_to(folder) for one in model_files(folder)]
            )


def copy_file(source: Location, target: Location) -> None:
    with target.explained("write"), target.create() as file, source.open() as own:
        file.upload(own, _COPY_BYTES)


def _refuse_taken(folder: Location, overwrite: bool) -> None:
    if folder.info().is_file:
        raise PathExistsError(f"{folder} is a file. Give a new folder for the model.")
    if not any(model_files(folder)):
        return
    if not any((folder / name).exists() for name in GRAPH_FILES):
        raise PathExistsError(
            f"{folder} has assets or variables, but is no model. Give a new folder."
        )
    if not overwrite:
        raise PathExistsError(
            f"{folder} already holds a model. Set `overwrite`, or give a new folder."
        )
