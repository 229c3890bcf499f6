"""Choosing a job's plan, and making the scorer that joins a table to a model through it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from sparktfrecord.arguments import match_name, names
from sparktfrecord.errors import ArgumentError, SchemaError
from sparktfrecord.features import history
from sparktfrecord.features.plan import Plan, legal_names
from sparktfrecord.features.plan_file import as_plan
from sparktfrecord.features.plan_text import shape_text
from sparktfrecord.features.tensors import Spec
from sparktfrecord.files.uris import Resolver
from sparktfrecord.predict.binding import Feed, Inputs, bind
from sparktfrecord.predict.classes import classes_for
from sparktfrecord.predict.model import Model
from sparktfrecord.predict.preparation import Preparation, features_for_scoring, prepared_schema
from sparktfrecord.predict.scorer import Scorer
from sparktfrecord.predict.signature import Port, Signature
from sparktfrecord.schema.layout import Column

_REMEDY = (
    "If the model was trained on those batches, give them as `plan`. If not, or if the table is "
    "already prepared, use `plan=False`."
)


class Matching:
    """A model with the plan that was given, or else its own, or none if `plan` is False."""

    def __init__(self, model: Model, plan: Any, inputs: Inputs, resolver: Resolver) -> None:
        self.signature, self.inputs = model.signature, inputs
        self._may_lack_plan = model.is_live and plan is None
        self.plan: Plan | None = None
        if plan is None and (stored := model.stored_plan()):
            self.plan, self.inputs = stored[0], inputs or stored[1]
        elif plan is not None and plan is not False:
            self.plan = as_plan(plan, resolver)
        # With a plan, these say how its tensors fill the model's inputs, and which of them are
        # used.
        self.feeds: list[Feed] = []
        self.features: Plan | None = None
        if self.plan is not None:
            self.feeds = _planned_feeds(
                self.signature, features_for_scoring(self.plan), self.inputs
            )
            used = {column.name for feed in self.feeds for column in feed.columns}
            self.features = features_for_scoring(self.plan, used)

    def scorer(self, schema: pa.Schema, batch_size: int | None, squeezes: bool = True) -> Scorer:
        if self.plan is None or self.features is None:
            return Scorer(self.signature, self._plain_feeds(schema), batch_size, squeezes)
        features = self.features.reading(Column(one.name, one.type) for one in schema)
        for column in features.columns:
            if schema.get_field_index(column.name) < 0:
                raise SchemaError(
                    f'The table has several columns named "{column.name}". Rename one.'
                )
        preparation = Preparation(replace(features, batch_size=batch_size or features.batch_size))
        classes = tuple(classes_for(self.plan, self.signature.outputs))
        return Scorer(self.signature, self.feeds, batch_size, squeezes, preparation, classes)

    def likely_schema(self) -> pa.Schema:
        """Return the columns that a table which is not yet known must have, and types that suit."""
        if self.features is not None:
            return pa.schema((column.name, column.type) for column in self.features.columns)
        fields: dict[str, pa.DataType] = {}
        for port in self.signature.inputs:
            given = self.inputs.get(port.name) if isinstance(self.inputs, Mapping) else self.inputs
            if port.features and given is None:
                fields |= {one.name: pa.list_(one.type) for one in port.features}
            elif len(columns := names("inputs", given) or (port.name,)) == 1:
                fields[columns[0]] = port.type if port.record_type else pa.list_(port.type)
            else:
                fields |= dict.fromkeys(columns, pa.list_(port.type))
        return pa.schema(fields)

    def _plain_feeds(self, schema: pa.Schema) -> list[Feed]:
        candidates = reversed(history.made) if self._may_lack_plan else ()
        fitting = [made for one in candidates if (made := _fitting(self.signature.inputs, one))]
        try:
            feeds = bind(self.signature, schema, self.inputs)
        except SchemaError as mismatch:
            if not fitting:
                raise
            hint = "If it was trained on batches, give those as `plan` instead."
            raise SchemaError(f"{mismatch} {hint}") from None
        for made in fitting:
            for feed, one in zip(feeds, made, strict=True):
                if difference := _difference(feed, one):
                    raise ArgumentError(
                        "Batches that fit this model were prepared otherwise than these rows "
                        f"would be ({difference}). {_REMEDY}"
                    )
        return feeds


def _planned_feeds(signature: Signature, plan: Plan, inputs: Inputs) -> list[Feed]:
    specs = {output.name: output.spec for output in plan.features}
    ports, by_legal_name = signature.inputs, dict(zip(legal_names(list(specs)), specs, strict=True))
    if inputs is None:
        inputs = {one.name: by_legal_name[one.name] for one in ports if one.name in by_legal_name}
    feeds = bind(signature, prepared_schema(plan), inputs or None, giver="The plan gives")
    for feed in feeds:
        spec = specs[feed.columns[0].name]
        if len(feed.columns) == 1 and not feed.encodes and not _has_room(feed.port, spec):
            raise SchemaError(
                f'The plan gives "{spec.name}" the shape {shape_text(spec)}, but the model takes '
                f"{feed.port}. Give the plan that the model was trained with."
            )
    return feeds


def _has_room(port: Port, spec: Spec) -> bool:
    if port.shape is None or None in port.shape[1:] or None in spec.shape:
        return True
    return math.prod(size or 1 for size in port.shape[1:]) == math.prod(spec.inner_shape)


def _fitting(ports: Sequence[Port], features: Sequence[history.Made]) -> list[history.Made] | None:
    """Return the feature for each input, if Keras would have taken such batches."""
    own = [one.spec.name for one in features]
    by_name = dict(zip(legal_names(own) + own, [*features, *features], strict=True))
    found = []
    for port in ports:
        is_only = len(ports) == 1 and features[0].is_bare
        made = features[0] if is_only else by_name.get(match_name(port.name, by_name) or "")
        if made is None or made.spec.has_bytes != (port.type == pa.binary()):
            return None
        given, taken = (
            [size for size in shape if size != 1]
            for shape in (made.spec.shape, (port.shape or ())[1:])
        )
        if len(given) != len(taken) or any(
            None not in sizes and sizes[0] != sizes[1] for sizes in zip(given, taken, strict=True)
        ):
            return None
        found.append(made)
    return found


def _difference(feed: Feed, made: history.Made) -> str | None:
    columns = tuple(column.name for column in feed.columns)
    # Columns that all have other names may just have been renamed.
    if len(made.columns) > 1 and columns != made.columns and set(columns) & set(made.columns):
        return made.step or f"they stack {', '.join(made.columns)}, in that order"
    return made.step
