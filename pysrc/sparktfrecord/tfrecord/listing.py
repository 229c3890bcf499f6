"""Files, folders and globs as a list of shards, each with the manifest that speaks for it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import compress

from pyarrow import fs

from sparktfrecord.arguments import quoted
from sparktfrecord.errors import PathError
from sparktfrecord.files import subsets
from sparktfrecord.files.formats import TFRECORD
from sparktfrecord.files.globs import Match, alternatives, expand, is_glob
from sparktfrecord.files.locations import Location
from sparktfrecord.files.numbered import gaps, shards_at
from sparktfrecord.files.partitions import is_hidden
from sparktfrecord.files.splits import Loss
from sparktfrecord.files.table_formats import refuse_logged_tables
from sparktfrecord.tfrecord.catalog import Catalog
from sparktfrecord.tfrecord.control import write_of_shard
from sparktfrecord.tfrecord.shards import Shard, check_ends, shard_at
from sparktfrecord.tfrecord.side_files import format_among, side_files
from sparktfrecord.tfrecord.snapshot import consistently, is_bookkeeping, walk
from sparktfrecord.threads import for_each

TFDS_FEATURES = "features.json"

_TFDS_INFO = "dataset_info.json"
_SCHEMA_SUFFIX = ".pbtxt"


@dataclass(frozen=True)
class Wanted:
    """Which of the files at some paths are to be read."""

    # None is for whichever they hold.
    file_format: str | None = TFRECORD
    split: str | Iterable[str] | None = None
    # With no `split`: whether a folder's subsets are all taken, or several are an error.
    takes_all_subsets: bool = False
    # Whether a gap among numbered shards is damage to pass over, and not an error.
    allows_gaps: bool = False
    # Says for each shard, before any is opened, whether it may have wanted rows.
    may_match: Callable[[list[Shard], str], Iterable[bool]] | None = None


EVERYTHING = Wanted(takes_all_subsets=True)


@dataclass(frozen=True)
class Listing:
    shards: list[Shard]
    file_format: str = TFRECORD
    # Those that `may_match` ruled out, and those of other subsets. They have a say in the schema.
    pruned: list[Shard] = field(default_factory=list)
    other_subsets: list[Shard] = field(default_factory=list)
    has_subset_column: bool = False


@dataclass(frozen=True)
class _File:
    location: Location
    entry: fs.FileInfo
    # The folder that its partitions start from.
    table: Location
    # The path that stands for a whole data set, if it was found by one and not by a glob or name.
    data_set: Location | None
    is_named: bool = False
    subset_folder: str | None = None


def list_shards(
    paths: list[Location], may_be_empty: bool = False, wanted: Wanted = EVERYTHING
) -> list[Shard]:
    return listing_of(paths, wanted, may_be_empty).shards


def listing_of(paths: list[Location], wanted: Wanted, may_be_empty: bool = False) -> Listing:
    return consistently(lambda snapshot: _listing(Catalog(snapshot), paths, wanted, may_be_empty))


def shards_beside(catalog: Catalog, table: Location) -> list[Shard]:
    """List what a write to a table must fit. Our own shards are taken at their manifests' word."""
    files = list(_files(catalog, table, table.info(), table))
    return _shards(catalog, _without_side_files(files, TFRECORD))


def _listing(
    catalog: Catalog, paths: list[Location], wanted: Wanted, may_be_empty: bool
) -> Listing:
    files = _found(catalog, paths, wanted, may_be_empty)
    file_format = wanted.file_format or _format_of(files)
    # If they all seem to be side files, reading the first will say what it is.
    files = _without_side_files(files, file_format) or ([] if may_be_empty else files)
    shards = _shards(catalog, files)
    data_sets: dict[Location | None, list[Shard]] = {}
    for file, shard in zip(files, shards, strict=True):
        data_sets.setdefault(file.data_set, []).append(shard)
    data_sets.pop(None, None)
    listing = _by_subset(shards, data_sets, wanted, str(paths[0]) if paths else "")
    chosen = {id(shard) for shard in listing.shards}
    whole = [one for own in data_sets.values() for one in own if id(one) in chosen]
    shards, pruned = listing.shards + _missing(whole, wanted.allows_gaps), []
    if wanted.may_match and shards:
        verdicts = list(wanted.may_match(shards, file_format))
        pruned = [shard for shard, may in zip(shards, verdicts, strict=True) if not may]
        shards = list(compress(shards, verdicts))
    for_each(check_ends, shards, all(path.is_local for path in paths))
    return replace(listing, shards=shards, file_format=file_format, pruned=pruned)


def _found(
    catalog: Catalog, paths: list[Location], wanted: Wanted, may_be_empty: bool
) -> list[_File]:
    """List each file once, however many paths lead to it."""
    paths = [one for path in paths for one in alternatives(path)]
    found: dict[str, _File] = {}
    for path in paths:
        files = list(_at(catalog, path, wanted))
        if not files and not ((may_be_empty or len(paths) > 1) and path.exists()):
            raise _nothing_at(catalog, path)
        for file in files:
            known = found.setdefault(file.location.uri, file)
            if len(file.table.path) < len(known.table.path):
                found[file.location.uri] = file
    if not found and not may_be_empty:
        raise _nothing_at(catalog, paths[0])
    return list(found.values())


def _at(catalog: Catalog, path: Location, wanted: Wanted) -> Iterator[_File]:
    if (numbered := shards_at(path, catalog.entries)) is not None:
        yield from (one for match in numbered for one in _files(catalog, *match, path))
        return
    for location, info in expand(path, catalog.entries):
        is_literal = location == path
        is_folder = info.type == fs.FileType.Directory
        files = list(_files(catalog, location, info, path if is_literal and is_folder else None))
        yield from (
            [replace(files[0], is_named=True)] if is_literal and info.is_file and files else files
        )
        if is_literal and is_folder and (folders := _subset_folders(catalog, path)):
            # As for any other subfolders, they do not count beside data of the folder's own.
            inner = [
                replace(file, subset_folder=subset)
                for subset, match in folders
                for file in _files(catalog, *match, path)
            ]
            own = inner and _without_side_files(files, wanted.file_format or _format_of(inner))
            yield from inner if wanted.split is not None or not own else ()


def _subset_folders(catalog: Catalog, folder: Location) -> list[tuple[str, Match]]:
    return [
        (subset, (folder / name, entry))
        for name, entry in catalog.entries(folder).items()
        if entry.type == fs.FileType.Directory and (subset := subsets.subset_of_folder(name))
    ]


def _format_of(files: list[_File]) -> str:
    if not files or any(write_of_shard(file.location.name) for file in files):
        return TFRECORD
    return format_among([file.location for file in files])


def _without_side_files(files: list[_File], file_format: str) -> list[_File]:
    foreign = (one for one in files if not one.is_named and not write_of_shard(one.location.name))
    beside = side_files([one.location for one in foreign], file_format)
    return [file for file in files if file.location not in beside] if beside else files


def _shards(catalog: Catalog, files: list[_File]) -> list[Shard]:
    claims = [catalog.claims_on(file.location) for file in files]
    unclaimed = (file.location.parent for file, own in zip(files, claims, strict=True) if not own)
    refuse_logged_tables(dict.fromkeys(unclaimed), catalog.snapshot.listings)
    shards = for_each(
        lambda pair: shard_at(catalog, pair[0].location, pair[0].entry, pair[0].table, pair[1]),
        zip(files, claims, strict=True),
        all(file.location.is_local for file in files),
    )
    by_folder: dict[Location, list[Shard]] = {}
    for file, shard in zip(files, shards, strict=True):
        shard.subset, shard.is_tfds = file.subset_folder, file.data_set is not None
        by_folder.setdefault(file.location.parent, []).append(shard)
    for folder, own in by_folder.items():
        beside = catalog.entries(folder)
        named = subsets.subsets_of_files([one.location.name for one in own], _TFDS_INFO in beside)
        for shard, subset in zip(own, named, strict=True):
            shard.subset = shard.subset or subset or subsets.subset_of_folder(folder.name)
            shard.is_tfds &= TFDS_FEATURES in beside and _TFDS_INFO in beside and not shard.manifest
    return shards


def _by_subset(
    shards: list[Shard], data_sets: dict[Location | None, list[Shard]], wanted: Wanted, where: str
) -> Listing:
    # Folders such as "split=train" already make a column, so nothing is merged unseen.
    if has_column := any(subsets.COLUMN in shard.partition for shard in shards):
        for shard in shards:
            shard.subset = shard.partition.get(subsets.COLUMN)
    if wanted.split is None:
        for path, own in () if wanted.takes_all_subsets or has_column else data_sets.items():
            subsets.refuse_several((shard.subset for shard in own), str(path))
        return Listing(shards)
    if isinstance(wanted.split, str) and wanted.split.lower() == subsets.ALL:
        for shard in shards:
            shard.partition = shard.partition | {subsets.COLUMN: shard.subset}
        return Listing(shards, has_subset_column=not has_column)
    chosen = subsets.chosen_subsets(wanted.split, (shard.subset for shard in shards), where)
    others = [shard for shard in shards if shard.subset not in chosen]
    return Listing([shard for shard in shards if shard.subset in chosen], other_subsets=others)


def _missing(shards: list[Shard], allows_gaps: bool) -> list[Shard]:
    """Return a lost shard for each numbered set that has gaps."""
    lost = []
    for missing, count, example in gaps(shard.location for shard in shards):
        listed = quoted([file.name for file in missing])
        listed += f" and {count - len(missing):,} more" * (count > len(missing))
        if not allows_gaps:
            raise PathError(
                f"{example.parent} lacks the shard{'s' * (count > 1)} {listed}. Fetch what is "
                "missing, or choose the files that are there with a glob."
            )
        sibling = next(shard for shard in shards if shard.location == example)
        loss = Loss(f"the set of shards lacks {listed}", 0, 0, is_gone=True)
        lost.append(
            replace(
                sibling,
                location=missing[0],
                size=0,
                loss=loss,
                contents=None,
                manifest=None,
                records=None,
                split_points=(),
            )
        )
    return lost


def _files(
    catalog: Catalog, path: Location, info: fs.FileInfo, data_set: Location | None
) -> Iterator[_File]:
    if is_bookkeeping(path.name):
        return
    if info.type == fs.FileType.Directory:
        table = catalog.table_of(path)
        for location, entry in walk(path, catalog.entries):
            if _is_data(location.name, entry):
                yield _File(location, entry, table, data_set)
    elif path.name in catalog.entries(path.parent):
        yield _File(path, info, catalog.table_of(path.parent), data_set)


def _is_data(name: str, entry: fs.FileInfo) -> bool:
    is_file = entry.type in (fs.FileType.File, fs.FileType.NotFound)
    return is_file and not is_hidden(name) and not name.endswith(_SCHEMA_SUFFIX)


def _nothing_at(catalog: Catalog, path: Location) -> PathError:
    if path.info().type != fs.FileType.Directory:
        verb = "matches no file" if is_glob(path) else "does not exist"
        return PathError(f"{path} {verb}. Check the path.")
    refuse_logged_tables([path], catalog.snapshot.listings)
    folders = [
        location.name
        for location, entry in walk(path, catalog.entries)
        if entry.type == fs.FileType.Directory and not is_hidden(location.name)
    ]
    hint = f' It has the folders {quoted(folders)}: name one, or all with "{path / "*"}".'
    return PathError(f"{path} holds no data files.{hint if folders else ''}")
