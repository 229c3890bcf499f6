"""What a write does to the folder that it lands in: what goes, and whether the rest fits it."""

import re
from collections.abc import Iterable
from functools import cache, cached_property

from pyarrow import fs

from sparktfrecord.arguments import quoted
from sparktfrecord.errors import ArgumentError, PathError, SchemaError
from sparktfrecord.files.globs import Match
from sparktfrecord.files.locations import Location
from sparktfrecord.files.partitions import (
    from_texts,
    is_hidden,
    is_partition_folder,
    partition_key,
    partition_of,
)
from sparktfrecord.schema.layout import BYTE_ARRAY
from sparktfrecord.schema.merge import merge_written
from sparktfrecord.schema.profile import Description
from sparktfrecord.schema.types import type_name
from sparktfrecord.tfrecord.catalog import Catalog
from sparktfrecord.tfrecord.control import is_in_use, write_of_shard
from sparktfrecord.tfrecord.listing import shards_beside
from sparktfrecord.tfrecord.record_reader import starts_with_record
from sparktfrecord.tfrecord.recovery import Rival, rivals_in
from sparktfrecord.tfrecord.scan import scan
from sparktfrecord.tfrecord.shards import Shard, partitioned_within, written_descriptions
from sparktfrecord.tfrecord.snapshot import Snapshot, is_bookkeeping, owners, walk
from sparktfrecord.tfrecord.transaction import Transaction
from sparktfrecord.tfrecord.write_options import (
    APPEND,
    OVERWRITE,
    OVERWRITE_PARTITIONS,
    WriteOptions,
)
from sparktfrecord.threads import Workers, for_each

_SHARD_NAME = re.compile(r"part-.*|.*\.tfrecord.*")
_NEW_ROWS = "the table to write"


class Destination:
    def __init__(
        self, snapshot: Snapshot, folder: Location, options: WriteOptions, partitions: set[str]
    ) -> None:
        """`partitions` has the folders that the write adds to, as far as they are known."""
        self._snapshot, self._catalog = snapshot, Catalog(snapshot)
        self._folder, self._options = folder, options
        self._is_shared = options.mode in (APPEND, OVERWRITE_PARTITIONS)
        self._added_to = {folder / path for path in partitions if path}
        self._added_keys = {partition_key(one, folder) for one in self._added_to}

    def has_data(self) -> bool:
        return any(not is_hidden(file.name) for file, _ in self._contents)

    def check_beforehand(self) -> dict[str, str | None]:
        """Refuse what is plain before any row is read. Return the partition that the folder is."""
        if self._folder.info().is_file:
            raise PathError(f"{self._folder} is a file, not a folder. Choose another path.")
        if self._options.mode == OVERWRITE:
            require_replaceable(self._folder, self._contents)
        # Which partitions will stay is not yet known, so their columns cannot be judged.
        if self._options.mode != OVERWRITE_PARTITIONS:
            self._check_fit(Description(self._options.layout, {}, 0), [])
        return self._own_partition

    def check_foreign_files(self, workers: Workers | None) -> None:
        """Require that files with no manifest hold each of our features as the same kind."""
        layout = self._options.layout
        shards = [shard for shard in self._kept if not shard.manifest]
        if not shards or layout.record_type == BYTE_ARRAY:
            return
        features = {feature.name: feature for feature in layout.features}
        found = scan(shards, workers, None, set(features), skip_damage=True)
        for (name, is_feature_list), feature_survey in found.survey.features.items():
            for kind, file in feature_survey.kinds.items():
                own = features[name]
                if (kind, is_feature_list) != (own.kind, layout.is_feature_list(own)):
                    held = f"{'a feature list of ' * is_feature_list}{kind.label} values"
                    raise SchemaError(
                        f'Column "{name}" is {type_name(own.type)} in {_NEW_ROWS}, but {file} '
                        f"holds it as {held}. Cast it, or write to another folder."
                    )

    def rivals(self, own: Transaction) -> list[Rival]:
        """Find the writes that have ended, and those whose rows must not stand beside ours.

        They may be to this folder, to the table around it or to its partitions.
        """
        is_append = self._options.mode == APPEND
        inner = {} if is_append else {file.parent: None for file, _ in self._contents}
        rivals = rivals_in(self._snapshot, dict.fromkeys(owners(self._folder)) | inner, own.id)
        return [one for one in rivals if one.has_ended or self._is_in_the_way(one, own)]

    def _is_in_the_way(self, rival: Rival, own: Transaction) -> bool:
        mode, is_later, write_id = self._options.mode, rival.id > own.id, self._options.write_id
        if write_id:
            # It may be an earlier try at the same rows.
            return bool(
                rival.folder == self._folder
                and rival.draft
                and write_id[0] in rival.draft.write_ids
            )
        if not self._is_shared and rival.folder.is_within(self._folder):
            # Of two writes that create one folder the earlier gives way, lest each stop the other.
            if mode != OVERWRITE and is_later and rival.is_lively:
                raise own.overtaken()
            return rival.publishing_seconds is not None or not is_later
        added = rival.draft.shards if mode != APPEND and rival.draft else ()
        folders = {(rival.folder / path).parent for path in added}
        if mode == OVERWRITE_PARTITIONS:
            return any(map(self._is_cleared, folders))
        return any(folder.is_within(self._folder) for folder in folders)

    def changes(
        self, description: Description, taken: list[Location], own: str
    ) -> tuple[list[str], frozenset[str]]:
        """Return the paths that the write replaces, and the shards that its manifest retires.

        `taken` has the shards of the writes that it has stopped.
        """
        # Writes that publish at the same moment have no manifests yet, only drafts.
        rivals = rivals_in(self._snapshot, [self._folder], own)
        drafts = [rival.draft for rival in rivals if rival.is_lively and not rival.has_committed]
        self._check_fit(description, [draft.description for draft in drafts if draft])
        contents = [] if self._options.mode == APPEND else self._contents
        old = [match for match in contents if self._is_cleared(match[0].parent)]
        require_replaceable(self._folder, old)
        self._check_dropped_partitions(file for file, _ in old)
        replaced = {file for file, entry in old if entry.is_file and not is_in_use(entry)}
        replaced |= {file for file in self._snapshot.replaced if self._is_cleared(file.parent)}
        replaced |= {file for file in taken if file.is_within(self._folder)}
        retired, outdated = self._retired()
        paths = sorted(file.relative_to(self._folder) for file in replaced | outdated)
        return paths, frozenset(retired | {file.name for file in taken})

    def write_ids(self) -> dict[str, int]:
        """Return those that must outlast the manifests that a write replaces."""
        found: dict[str, int] = {}
        is_replacing = self._options.mode != APPEND and self.has_data()
        for manifest in self._catalog.manifests(self._folder).values() if is_replacing else ():
            for name, number in manifest.write_ids.items():
                found[name] = max(number, found.get(name, number))
        return found

    @cached_property
    def _contents(self) -> list[Match]:
        return list(walk(self._folder, self._snapshot.entries))

    @cached_property
    def _table(self) -> Location:
        is_partition = is_partition_folder(self._folder.name)
        return self._catalog.table_of(self._folder) if is_partition else self._folder

    @cached_property
    def _own_partition(self) -> dict[str, str | None]:
        return partition_of(self._folder, self._table)

    @cached_property
    def _kept(self) -> list[Shard]:
        """The shards that will stand beside the new ones."""
        if self._table == self._folder and not (self._is_shared and self.has_data()):
            return []
        shards = shards_beside(self._catalog, self._table)
        return [shard for shard in shards if not self._is_cleared(shard.location.parent)]

    def _is_cleared(self, folder: Location) -> bool:
        if self._options.mode == OVERWRITE_PARTITIONS and folder.is_within(self._folder):
            return partition_key(folder, self._folder) in self._added_keys
        return self._options.mode == OVERWRITE and folder.is_within(self._folder)

    def _check_fit(self, description: Description, drafts: list[Description]) -> None:
        own_partition = self._own_partition
        if not (self._kept or drafts or own_partition):
            return
        folder_columns = {*own_partition, *description.layout.partition_by}
        for shard in self._kept:
            if not shard.manifest and shard.size and set(shard.partition) != folder_columns:
                theirs, ours = (
                    quoted(sorted(one)) or "nothing" for one in (shard.partition, folder_columns)
                )
                raise SchemaError(
                    f"{shard.location} is partitioned by {theirs}, and {_NEW_ROWS} by {ours}. "
                    "Use the same `partition_by`, or separate folders."
                )
        written = written_descriptions(self._kept, folder_columns)
        written += [
            ("another write under way", partitioned_within(one, own_partition, folder_columns))
            for one in (drafts if self._is_shared else ())
        ]
        new = partitioned_within(description, own_partition, folder_columns)
        layout = merge_written([*written, (_NEW_ROWS, new)]).layout
        for field in layout.schema if own_partition else ():
            if field.name in own_partition:
                remedy = "Name the folder after a value of that type."
                from_texts(field, [own_partition], [], remedy)

    def _check_dropped_partitions(self, old: Iterable[Location]) -> None:
        for file in old if self._options.is_unsure_of_mode else ():
            key = partition_key(file.parent, self._folder)
            if key and key not in self._added_keys:
                raise ArgumentError(
                    f"This overwrite would remove {file.parent}, and cannot tell whether the "
                    'session means it to. Set the option partitionOverwriteMode to "static" to '
                    'remove it, or to "dynamic" to keep it.'
                )

    def _retired(self) -> tuple[set[str], set[Location]]:
        """Return the shards to retire, and the manifests that this leaves with none.

        Shards are retired if we replace them, or if we make anew a partition that was removed.
        """
        added_to = self._added_to or {self._folder}

        @cache
        def is_gone(folder: Location, manifest_folder: Location) -> bool:
            is_renewed = folder in added_to and folder != manifest_folder
            return self._is_cleared(folder) or (is_renewed and self._snapshot.is_removed(folder))

        # `rm data/*` leaves the manifests behind.
        outdated = set() if self.has_data() else set(self._catalog.manifests(self._folder))
        retired = set()
        folders = {owner for one in added_to for owner in owners(one)}
        for folder in (one for one in folders if not self._is_cleared(one)):
            for file, manifest in self._catalog.manifests(folder).items():
                shards = [folder / path for path in manifest.shards]
                gone = {shard.name for shard in shards if is_gone(shard.parent, folder)}
                left = {shard.name for shard in shards} - gone - self._catalog.retired(folder)
                retired |= gone
                if gone and not left and file.is_within(self._folder):
                    outdated.add(file)
        return retired, outdated


def require_replaceable(target: Location, contents: list[Match]) -> None:
    """Refuse to overwrite anything but TFRecord files and what is usually left beside them."""
    verdicts = for_each(lambda match: _is_replaceable(*match), contents, target.is_local)
    for (file, _), is_replaceable in zip(contents, verdicts, strict=True):
        if not is_replaceable:
            problem = f"{file.relative_to(target)} is not part of a TFRecord data set"
            raise PathError(
                f"Refusing to overwrite {target}: "
                f"{'it is not a TFRecord file' if file == target else problem}. "
                "Move it away, or choose another path."
            )


def _is_replaceable(location: Location, entry: fs.FileInfo) -> bool:
    if is_bookkeeping(location.name):
        return True
    if not entry.is_file or is_hidden(location.name):
        return False
    if write_of_shard(location.name):
        return True
    return (
        starts_with_record(location) if entry.size else bool(_SHARD_NAME.fullmatch(location.name))
    )
