"""Files, folders and globs as a list of shards, each with the manifest that speaks for it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from pyarrow import fs

from sparktfrecord.arguments import quoted
from sparktfrecord.errors import PathError
from sparktfrecord.files.globs import alternatives, expand, is_glob
from sparktfrecord.files.locations import Location
from sparktfrecord.files.partitions import is_hidden, partition_of
from sparktfrecord.files.splits import Loss, Split
from sparktfrecord.files.table_formats import refuse_logged_tables
from sparktfrecord.files.versions import Version
from sparktfrecord.schema.profile import Description
from sparktfrecord.tfrecord.catalog import Catalog, Claim
from sparktfrecord.tfrecord.compression import NONE, detect
from sparktfrecord.tfrecord.control import write_of_shard
from sparktfrecord.tfrecord.manifest import Contents, Manifest, fingerprint
from sparktfrecord.tfrecord.snapshot import consistently, is_bookkeeping, walk
from sparktfrecord.threads import for_each

_SCHEMA_SUFFIX = ".pbtxt"


@dataclass
class Shard:
    location: Location
    size: int
    partition: dict[str, str | None] = field(default_factory=dict)
    # None for a shard in a folder of ours, whose name is never used again.
    version: Version | None = None
    manifest: Manifest | None = None
    # What the manifest says of the file, or else how the file differs from that.
    contents: Contents | None = None
    loss: Loss | None = None
    # For a file of ours with no manifest: what became of that.
    lost_manifest: str | None = None
    # From the manifest or from a scan.
    records: int | None = None
    split_points: tuple[tuple[int, int], ...] = ()


def list_shards(paths: list[Location], may_be_empty: bool = False) -> list[Shard]:
    return consistently(lambda snapshot: shards_in(Catalog(snapshot), paths, may_be_empty))


def shards_in(catalog: Catalog, paths: list[Location], may_be_empty: bool) -> list[Shard]:
    """List each file once, however many paths lead to it."""
    paths = [one for path in paths for one in alternatives(path)]
    found: dict[str, tuple[Location, fs.FileInfo, Location]] = {}
    for path in paths:
        files = [one for match in expand(path, catalog.entries) for one in _files(catalog, *match)]
        if not files and not ((may_be_empty or len(paths) > 1) and path.exists()):
            raise _nothing_at(catalog, path)
        for file, entry, base in files:
            if file.uri not in found or len(base.path) < len(found[file.uri][2].path):
                found[file.uri] = file, entry, base
    if not found and not may_be_empty:
        raise _nothing_at(catalog, paths[0])
    claims = {file: catalog.claims_on(file) for file, _, _ in found.values()}
    unclaimed = dict.fromkeys(file.parent for file in claims if not claims[file])
    refuse_logged_tables(unclaimed, catalog.snapshot.listings)
    is_local = all(path.is_local for path in paths)
    return for_each(lambda one: _shard(catalog, claims[one[0]], *one), found.values(), is_local)


def splits_of(shards: Iterable[Shard]) -> list[Split]:
    """Cut shards at each known record boundary. A shard's losses are counted over all of it."""
    splits = []
    for shard in shards:
        bounds = [
            (0, 0),
            *(() if shard.loss else shard.split_points),
            (shard.size, shard.records or 0),
        ]
        for (start, first), (end, last) in pairwise(bounds):
            extent = (start, end, first, shard.records and last - first)
            splits.append(
                Split(shard.location, *extent, shard.partition, shard.version, shard.loss)
            )
    return splits


def written_descriptions(
    shards: list[Shard], folder_columns: Iterable[str] = ()
) -> list[tuple[str, Description]]:
    """Return the description of each write among `shards`, with a file that stands for it."""
    examples = {shard.manifest: shard for shard in shards if shard.manifest}
    in_folders = {name for one in examples for name in one.description.layout.partition_by}
    in_folders.update(folder_columns)

    # Writes to the whole table come first, so that they set the order of its columns.
    def depth_in_table(example: tuple[Manifest, Shard]) -> int:
        return -len(example[0].description.layout.partition_by)

    return [
        (str(shard.location), partitioned_within(manifest.description, shard.partition, in_folders))
        for manifest, shard in sorted(examples.items(), key=depth_in_table)
    ]


def partitioned_within(
    description: Description, partition: dict[str, str | None], table_columns: set[str]
) -> Description:
    """A write straight into a partition of a table is partitioned by that folder too."""
    own = description.layout.partition_by
    if not (outer := [name for name in partition if name in table_columns and name not in own]):
        return description
    return replace(description, layout=replace(description.layout, partition_by=(*outer, *own)))


def compressions(shards: Sequence[Shard]) -> list[str]:
    """Name each shard's compression."""

    def of(shard: Shard) -> str:
        if shard.contents:
            return shard.contents.compression
        if not shard.size:
            return NONE
        with shard.location.explained("read"), shard.location.open() as file:
            return detect(file)

    return for_each(of, shards, all(shard.location.is_local for shard in shards))


def _files(
    catalog: Catalog, path: Location, info: fs.FileInfo
) -> Iterator[tuple[Location, fs.FileInfo, Location]]:
    """Yield the data files at a path, each with the folder that its partitions start from."""
    if is_bookkeeping(path.name):
        return
    if info.type == fs.FileType.Directory:
        table = catalog.table_of(path)
        for location, entry in walk(path, catalog.entries):
            if _is_data(location.name, entry):
                yield location, entry, table
    elif path.name in catalog.entries(path.parent):
        yield path, info, catalog.table_of(path.parent)


def _is_data(name: str, entry: fs.FileInfo) -> bool:
    is_file = entry.type in (fs.FileType.File, fs.FileType.NotFound)
    return is_file and not is_hidden(name) and not name.endswith(_SCHEMA_SUFFIX)


def _shard(
    catalog: Catalog, claims: list[Claim], file: Location, entry: fs.FileInfo, table: Location
) -> Shard:
    if file in catalog.snapshot.unsettled:
        raise PathError(
            f"Cannot read {file}: a job is replacing it, or was killed while doing so. "
            "Wait for that job, or run it again."
        )
    shard = Shard(file, entry.size or 0, partition_of(file.parent, table))
    is_in_folder = bool(claims and write_of_shard(file.name))
    if not is_in_folder:
        shard.version = Version.of(file, entry)
    for claim in claims if entry.is_file else ():
        contents = claim.contents
        if contents.size == shard.size and contents.fingerprint == fingerprint(file, shard.size):
            shard.manifest, shard.contents = claim.manifest, contents
            shard.records, shard.split_points = contents.records, contents.splits
            return shard
    if not claims:
        shard.lost_manifest = catalog.lost_manifest(file)
    # Another tool may well write a single file anew. Only a shorter one looks like a loss.
    elif is_in_folder or (
        shard.size < claims[0].contents.size and not catalog.is_being_replaced(file)
    ):
        shard.manifest, shard.loss = claims[0].manifest, _loss(claims[0], entry, is_in_folder)
    return shard


def _loss(claim: Claim, entry: fs.FileInfo, is_in_folder: bool) -> Loss:
    written, size = claim.contents, entry.size or 0
    change = "is missing" if not entry.is_file else "has changed" if size else "is empty"
    records = f"{written.records:,} record{'s' * (written.records != 1)}"
    reason = f"the file {change}, and was written with {records} in {written.size:,} bytes"
    if not is_in_folder:
        reason += f" (if it was replaced on purpose, delete {claim.manifest_file.name})"
    return Loss(reason, written.records, max(0, written.size - size), not entry.is_file)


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
