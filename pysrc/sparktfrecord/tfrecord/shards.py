"""A listed data file, and what its manifest says of it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from pyarrow import fs

from sparktfrecord.errors import PathError
from sparktfrecord.files.locations import Location
from sparktfrecord.files.partitions import partition_of
from sparktfrecord.files.splits import Loss, Split
from sparktfrecord.files.versions import Version
from sparktfrecord.schema.profile import Description
from sparktfrecord.tfrecord.catalog import Catalog, Claim
from sparktfrecord.tfrecord.compression import NONE, detect
from sparktfrecord.tfrecord.control import write_of_shard
from sparktfrecord.tfrecord.manifest import Contents, Manifest, fingerprint
from sparktfrecord.threads import for_each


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
    # If the file is ours and has no manifest, this says what became of the manifest.
    lost_manifest: str | None = None
    # The number of records, from the manifest or from a scan.
    records: int | None = None
    split_points: tuple[tuple[int, int], ...] = ()
    # Whether a scan has found it not to be compressed.
    is_plain: bool = False
    subset: str | None = None
    # Whether it was found by its folder, and TFDS describes that.
    is_tfds: bool = False


def shard_at(
    catalog: Catalog, file: Location, entry: fs.FileInfo, table: Location, claims: list[Claim]
) -> Shard:
    """A shard in a folder of ours is not opened: `check_ends` does that, if it is to be read."""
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
        if contents.size == shard.size and (
            is_in_folder or contents.fingerprint == fingerprint(file, shard.size)
        ):
            shard.manifest, shard.contents = claim.manifest, contents
            shard.records, shard.split_points = contents.records, contents.splits
            return shard
    if not claims:
        shard.lost_manifest = catalog.lost_manifest(file)
    # Another tool may well write a single file anew. Only a shorter one looks like a loss.
    elif is_in_folder or (
        shard.size < claims[0].contents.size and not catalog.is_being_replaced(file)
    ):
        shard.manifest, shard.loss = (
            claims[0].manifest,
            _loss(claims[0].contents, shard.size, entry.is_file),
        )
        if not is_in_folder:
            hint = f" (if it was replaced on purpose, delete {claims[0].manifest_file.name})"
            shard.loss = replace(shard.loss, reason=shard.loss.reason + hint)
    return shard


def check_ends(shard: Shard) -> None:
    written = shard.contents if shard.version is None else None
    if written and written.fingerprint != fingerprint(shard.location, shard.size):
        shard.loss = _loss(written, shard.size, exists=True)
        shard.contents, shard.records, shard.split_points = None, None, ()


def _loss(written: Contents, size: int, exists: bool) -> Loss:
    change = "is missing" if not exists else "has changed" if size else "is empty"
    records = f"{written.records:,} record{'s' * (written.records != 1)}"
    reason = f"the file {change}, and was written with {records} in {written.size:,} bytes"
    return Loss(reason, written.records, max(0, written.size - size), not exists)


def splits_of(shards: Iterable[Shard]) -> list[Split]:
    """Cut shards at each known record boundary. A shard's losses are counted over all of it."""
    splits: list[Split] = []
    for shard in shards:
        if shard.contents and shard.contents.unpacked:
            splits += _compressed_splits(shard, shard.contents)
            continue
        is_plain = shard.contents.compression == NONE if shard.contents else shard.is_plain
        bounds = [
            (0, 0),
            *(() if shard.loss else shard.split_points),
            (shard.size, shard.records or 0),
        ]
        for (start, first), (end, last) in pairwise(bounds):
            extent = (start, end, first, shard.records and last - first)
            splits.append(
                Split(
                    shard.location,
                    *extent,
                    shard.partition,
                    shard.version,
                    shard.loss,
                    is_size_known=is_plain,
                )
            )
    return splits


def _compressed_splits(shard: Shard, contents: Contents) -> Iterator[Split]:
    """A shard with no restart points is read to its end, where its stream has its own check."""
    points = [(0, 0, 0), *contents.restarts, (shard.size, contents.unpacked or 0, contents.records)]
    for (start, at, first), (end, until, last) in pairwise(points):
        yield Split(
            shard.location,
            start,
            end,
            first,
            last - first,
            shard.partition,
            shard.version,
            unpacked_bytes=until - at,
            unpacked_start=at if contents.restarts else None,
        )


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
