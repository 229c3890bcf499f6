"""Files, folders and globs as a list of shards, each with the manifest that speaks for it."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field

from pyarrow import fs

from sparktfrecord.arguments import quoted
from sparktfrecord.errors import PathError, TFRecordWarning
from sparktfrecord.schema.profile import Description
from sparktfrecord.storage.compression import detect
from sparktfrecord.storage.control import MANIFEST, control_file, file_tag, tag_of
from sparktfrecord.storage.globs import expand, is_glob
from sparktfrecord.storage.locations import Location, for_each
from sparktfrecord.storage.manifest import (
    Contents,
    Manifest,
    UnusableManifest,
    fingerprint,
    load_manifest,
)
from sparktfrecord.storage.partitions import parse_folder_name
from sparktfrecord.storage.snapshot import Snapshot, consistently, is_bookkeeping, is_hidden, owners

_SCHEMA_SUFFIX = ".pbtxt"


@dataclass
class Shard:
    location: Location
    size: int
    partition: dict[str, str | None] = field(default_factory=dict)
    manifest: Manifest | None = None
    contents: Contents | None = None
    # From the manifest or from a scan.
    records: int | None = None
    splits: tuple[tuple[int, int], ...] = ()


def list_shards(paths: list[Location], may_be_empty: bool = False) -> list[Shard]:
    return consistently(lambda snapshot: _Lister(snapshot).shards(paths, may_be_empty))


def written_descriptions(shards: list[Shard]) -> list[tuple[str, Description]]:
    """Return the description of each write among `shards`, with a file that stands for it."""
    examples = {shard.manifest: shard.location for shard in shards if shard.manifest}
    return [(str(file), manifest.description) for manifest, file in examples.items()]


def compressions(shards: list[Shard]) -> list[str]:
    """Name each shard's compression."""

    def of(shard: Shard) -> str:
        if shard.contents:
            return shard.contents.compression
        with shard.location.explained("read"), shard.location.open() as file:
            return detect(file)

    return for_each(of, shards, all(shard.location.is_local for shard in shards))


class _Lister:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        # For each folder: its writes' IDs by their file tag, then what their manifests list.
        self._writes: dict[Location, dict[str, list[str]]] = {}
        self._claims: dict[tuple[Location, str], dict[str, list[Manifest]]] = {}

    def shards(self, paths: list[Location], may_be_empty: bool) -> list[Shard]:
        found = []
        for path in paths:
            matches = expand(path, self._snapshot)
            # A glob such as "**" can reach one file both directly and through its folder.
            by_location = {file[0].location: file for one in matches for file in self._files(*one)}
            files = list(by_location.values())
            if not files and not ((may_be_empty or len(paths) > 1) and path.exists()):
                raise self._nothing_at(path)
            found += files
        if not found and not may_be_empty:
            raise self._nothing_at(paths[0])
        claims = [list(self._claims_on(shard.location)) for shard, _ in found]
        is_local = all(path.is_local for path in paths)
        return for_each(lambda at: _verified(*found[at], claims[at]), range(len(found)), is_local)

    def _files(self, path: Location, info: fs.FileInfo) -> Iterator[tuple[Shard, Location]]:
        """Yield the data files at a path, each with the folder that its partitions start from."""
        if is_bookkeeping(path.name):
            return
        if info.type == fs.FileType.Directory:
            for location, entry in self._snapshot.walk(path):
                if _is_data(location.name, entry):
                    yield Shard(location, entry.size), path
        elif path.name in self._snapshot.entries(path.parent):
            yield Shard(path, info.size), path.parent

    def _claims_on(self, file: Location) -> Iterator[tuple[Location, Manifest, Contents]]:
        for folder in owners(file.parent):
            path = file.relative_to(folder)
            for tag in ("", file_tag(path)):
                for manifest in self._manifests(folder, tag).get(path, ()):
                    yield folder, manifest, manifest.shards[path]

    def _manifests(self, folder: Location, tag: str) -> dict[str, list[Manifest]]:
        """Return, for each path, the manifests of that tag that list it, newest first."""
        if folder not in self._writes:
            self._writes[folder] = {}
            for write, roles in reversed(self._snapshot.writes(folder).items()):
                if MANIFEST in roles:
                    self._writes[folder].setdefault(tag_of(write), []).append(write)
        if (folder, tag) not in self._claims:
            claims = self._claims[folder, tag] = {}
            writes = self._writes[folder].get(tag, ())
            files = [control_file(folder, write, MANIFEST) for write in writes]
            for manifest in filter(None, for_each(_read_manifest, files, folder.is_local)):
                for path in manifest.shards:
                    claims.setdefault(path, []).append(manifest)
        return self._claims[folder, tag]

    def _nothing_at(self, path: Location) -> PathError:
        if path.info().type != fs.FileType.Directory:
            verb = "matches no file" if is_glob(path) else "does not exist"
            return PathError(f"{path} {verb}. Check the path.")
        folders = [
            location.name
            for location, entry in self._snapshot.walk(path)
            if entry.type == fs.FileType.Directory and not is_hidden(location.name)
        ]
        hint = f' It has the folders {quoted(folders)}: name one, or all with "{path / "*"}".'
        return PathError(f"{path} holds no data files.{hint if folders else ''}")


def _is_data(name: str, entry: fs.FileInfo) -> bool:
    return bool(entry.is_file) and not is_hidden(name) and not name.endswith(_SCHEMA_SUFFIX)


def _verified(
    shard: Shard, base: Location, claims: list[tuple[Location, Manifest, Contents]]
) -> Shard:
    for folder, manifest, contents in claims:
        if contents.size == shard.size and contents.fingerprint == fingerprint(
            shard.location, shard.size
        ):
            shard.manifest, shard.contents = manifest, contents
            shard.records, shard.splits = contents.records, contents.splits
            base = min(base, folder, key=lambda location: len(location.path))
            break
    folders = shard.location.parent.relative_to(base).split("/")
    shard.partition = dict(parse_folder_name(name) for name in folders if name)
    return shard


def _read_manifest(location: Location) -> Manifest | None:
    try:
        return load_manifest(location.read_bytes())
    except UnusableManifest as problem:
        warnings.warn(
            f"The manifest {location} {problem}. Types and counts come from the records instead.",
            TFRecordWarning,
            stacklevel=2,
        )
        return None
