"""The plans made in this process, so that scoring can notice a model that was trained with one."""

from dataclasses import dataclass

from sparktfrecord.features.plan import Plan
from sparktfrecord.features.plan_text import steps
from sparktfrecord.features.tensors import Spec


@dataclass(frozen=True)
class Made:
    """One input of a plan. It leaves out what the plan learned, which can be large."""

    spec: Spec
    is_bare: bool
    columns: tuple[str, ...]
    # The first step that was taken on one of its columns, in words.
    step: str | None


# The features of each plan that this process has made, with the latest last.
made: dict[tuple[Made, ...], None] = {}


def remember(plan: Plan) -> None:
    features = tuple(
        Made(
            output.spec,
            plan.is_bare,
            tuple(member.column.name for member in output.members),
            next((f'"{one.name}": {step}' for one in output.members for step in steps(one)), None),
        )
        for output in plan.features
    )
    made.pop(features, None)
    made[features] = None
