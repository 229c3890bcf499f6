"""The tensor that each feature parses to. Parse specs and TensorFlow Metadata both follow this."""

from dataclasses import dataclass

from sparktfrecord.errors import SchemaError
from sparktfrecord.schema.layout import BYTE_ARRAY, SEQUENCE_EXAMPLE, Feature
from sparktfrecord.schema.profile import Description


@dataclass(frozen=True)
class TensorPlan:
    name: str
    feature: Feature
    is_feature_list: bool = False
    # The shape of a dense tensor (for a feature list, of one step). None means ragged.
    shape: tuple[int, ...] | None = None
    # For a sparse vector, whose values are `feature`: its indices' key and its size.
    sparse: tuple[str, int] | None = None


def tensor_plans(description: Description) -> list[TensorPlan]:
    """A feature is dense only if every record has it, in one shape: none takes a default."""
    layout = description.layout
    if layout.record_type == BYTE_ARRAY:
        raise SchemaError("ByteArray records have no features to parse. Use them as they are.")
    plans: dict[str, TensorPlan] = {}
    for feature in layout.features:
        if feature.is_marker:
            continue
        profile = description.profile(feature.name)
        vector, _, part = feature.name.rpartition("/")
        is_sparse_vector = profile.vector_size and feature.depth == 1
        # TensorFlow's parser takes no sparse features in a sequence's context.
        if profile.vector_size and is_sparse_vector and layout.record_type != SEQUENCE_EXAMPLE:
            if part == "values":
                sparse = f"{vector}/indices", profile.vector_size[1]
                plans[vector] = TensorPlan(vector, feature, sparse=sparse)
            continue
        is_feature_list = layout.is_feature_list(feature)
        lengths = profile.shape[1:] if is_feature_list else profile.shape
        sizes = tuple(length for length in lengths if length)
        is_dense = (
            description.is_complete(feature.name)
            and not is_sparse_vector
            and len(sizes) == feature.depth - is_feature_list
        )
        plans[feature.name] = TensorPlan(
            feature.name, feature, is_feature_list, sizes if is_dense else None
        )
    return list(plans.values())
