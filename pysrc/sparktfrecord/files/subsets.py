"""The named subsets of a data set, such as "train" and "test", which users call its splits."""

import re
from collections.abc import Iterable, Sequence

from sparktfrecord.arguments import names, quoted
from sparktfrecord.errors import ArgumentError

ALL = "all"
COLUMN = "split"

_WORDS = (
    "trainval|train(?:ing)?|val(?:id|idate|idation)?|dev|eval(?:uation)?|test(?:ing)?|holdout|"
    "unlabell?ed"
)
_FOLDER = re.compile(rf"split-(.+)|((?:{_WORDS})(?:[_-]?(?:\d+|data|set))?)", re.IGNORECASE)
_IN_NAME = re.compile(rf"(?<![a-z])(?:{_WORDS})(?![a-z])")
_TFDS_NAME = re.compile(r"\w+-([\w-]+)\.tfrecord(-\d+-of-\d+)?")


def subset_of_folder(name: str) -> str | None:
    match = _FOLDER.fullmatch(name)
    return match and (match[1] or match[2])


def subsets_of_files(file_names: Sequence[str], is_tfds: bool) -> list[str | None]:
    """Name the subset of each file of one folder."""
    if is_tfds and all(matches := [_TFDS_NAME.fullmatch(name) for name in file_names]):
        return [match and match[1] for match in matches]
    words = [_IN_NAME.findall(name.lower()) for name in file_names]
    # In "dev_run-train" beside "dev_run-test", the first word belongs to the data set's name.
    common = set(words[0]).intersection(*words)
    telling = ([word for word in own if word not in common] or own for own in words)
    return [own[-1] if own else None for own in telling]


def chosen_subsets(split: str | Iterable[str], found: Iterable[str | None], where: str) -> set[str]:
    known = sorted({name for name in found if name})
    chosen = set()
    for wanted in names("split", split):
        alike = {name for name in known if name.lower() == wanted.lower()}
        if not alike:
            has = f"Its splits are {quoted(known)}." if known else "It has none. Leave `split` out."
            raise ArgumentError(f'{where} has no split "{wanted}". {has}')
        chosen |= {wanted} if wanted in alike else alike
    if not chosen:
        raise ArgumentError("`split` is empty. Name a split, or leave it out.")
    return chosen


def refuse_several(found: Iterable[str | None], where: str) -> None:
    if len(known := sorted({name for name in found if name})) > 1:
        raise ArgumentError(
            f"{where} holds the splits {quoted(known)}. Choose one with `split`, or use split = "
            f'"{ALL}" to read them together with a column that tells them apart.'
        )
