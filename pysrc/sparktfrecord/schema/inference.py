"""Column types for records that no manifest describes, from what all of them hold."""

from dataclasses import dataclass, field

import pyarrow as pa

from sparktfrecord.errors import SchemaError
from sparktfrecord.schema.layout import (
    EXAMPLE,
    SEQUENCE_EXAMPLE,
    Column,
    Kind,
    Layout,
    check_feature_count,
)
from sparktfrecord.schema.profile import Description, Profile


@dataclass
class FeatureSurvey:
    """What some records hold under one key."""

    # For each kind seen, a file that has it.
    kinds: dict[Kind, str] = field(default_factory=dict)
    is_text: bool = True
    profile: Profile = field(default_factory=Profile)
    # How many records hold at least one value.
    filled: int = 0

    def add(self, other: "FeatureSurvey") -> None:
        self.kinds = other.kinds | self.kinds
        self.is_text &= other.is_text
        self.profile.add(other.profile)
        self.filled += other.filled


@dataclass
class Survey:
    """What some records hold under each key and kind of list, in the order that they were met."""

    features: dict[tuple[str, bool], FeatureSurvey] = field(default_factory=dict)
    records: int = 0

    def add(self, other: "Survey") -> None:
        self.records += other.records
        for key, feature_survey in other.features.items():
            self.features.setdefault(key, FeatureSurvey()).add(feature_survey)
        check_feature_count(len(self.features))


def infer(survey: Survey) -> Description:
    columns, profiles = [], {}
    for (name, is_feature_list), feature_survey in survey.features.items():
        if name in profiles:
            raise SchemaError(
                f'"{name}" is both a context feature and a feature list. Read the files with a '
                "`schema`, in which an array of arrays chooses the feature list, and any other "
                "type the context feature."
            )
        data_type, profile = _item_type(name, feature_survey), feature_survey.profile
        lengths = profile.extents[0] if profile.extents else None
        if is_feature_list:
            data_type = pa.list_(pa.list_(data_type))
        elif lengths and lengths[1] != 1:
            data_type = pa.list_(data_type)
        else:
            profile = Profile(present=feature_survey.filled)
        columns.append(Column(name, data_type))
        profiles[name] = profile
    has_lists = any(is_feature_list for _, is_feature_list in survey.features)
    layout = Layout(tuple(columns), SEQUENCE_EXAMPLE if has_lists else EXAMPLE)
    return Description(layout, profiles, survey.records)


def conflicting_kinds(name: str, kinds: dict[Kind, str]) -> SchemaError:
    places = " and ".join(f"{kind.label} values in {file}" for kind, file in sorted(kinds.items()))
    return SchemaError(
        f'Feature "{name}" holds {places}. Read those files apart, or leave the feature out '
        "with `columns` in read_tfrecord()."
    )


def _item_type(name: str, feature_survey: FeatureSurvey) -> pa.DataType:
    if len(feature_survey.kinds) > 1:
        raise conflicting_kinds(name, feature_survey.kinds)
    if Kind.BYTES in feature_survey.kinds:
        return pa.string() if feature_survey.is_text else pa.binary()
    if Kind.FLOAT in feature_survey.kinds:
        return pa.float32()
    return pa.int64() if feature_survey.kinds else pa.null()
