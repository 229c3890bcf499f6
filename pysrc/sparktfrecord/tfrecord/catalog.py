"""What the manifests in a snapshot say of the files there, and of those that should be."""

from dataclasses import dataclass

from pyarrow import fs

from sparktfrecord.files.locations import Location
from sparktfrecord.tfrecord.control import MANIFEST, control_file, file_tag, tag_of, write_of_shard
from sparktfrecord.tfrecord.manifest import Contents, Manifest, UnusableManifest, load_manifest
from sparktfrecord.tfrecord.snapshot import Snapshot, owners, walk
from sparktfrecord.threads import for_each


@dataclass(frozen=True)
class Claim:
    """What one manifest says about one file."""

    manifest_file: Location
    manifest: Manifest
    contents: Contents


class _Manifests:
    """The manifests of one folder: those of its shards, or those of one single file."""

    def __init__(self, files: list[Location]) -> None:
        self.usable: dict[Location, Manifest] = {}
        # For each of the others, what is wrong with it.
        self.problems: dict[Location, str] = {}
        # By file name, newest first. And by folder, the names that should be there.
        self.claims: dict[str, list[Claim]] = {}
        self.expected: dict[Location, dict[str, Claim]] = {}
        contents = for_each(Location.read_bytes, files, all(file.is_local for file in files))
        for file, content in zip(files, contents, strict=True):
            try:
                self._add(file, load_manifest(content))
            except UnusableManifest as problem:
                self.problems[file] = str(problem)
        self.retired = {name for one in self.usable.values() for name in one.retires or ()}

    def _add(self, file: Location, manifest: Manifest) -> None:
        self.usable[file] = manifest
        folder = file.parent
        for path, contents in manifest.shards.items():
            partition, _, name = path.rpartition("/")
            claim = Claim(file, manifest, contents)
            self.claims.setdefault(name, []).append(claim)
            self.expected.setdefault(folder / partition if partition else folder, {})[name] = claim


class Catalog:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        # For each folder, its committed writes by their file tag, newest first.
        self._writes: dict[Location, dict[str, list[str]]] = {}
        self._loaded: dict[tuple[Location, str], _Manifests] = {}
        self._entries: dict[Location, dict[str, fs.FileInfo]] = {}

    def manifests(self, folder: Location) -> dict[Location, Manifest]:
        """Return the manifests of the shards in a folder and its partitions, by their file."""
        return self._of(folder).usable

    def retired(self, folder: Location) -> set[str]:
        return self._of(folder).retired

    def table_of(self, folder: Location) -> Location:
        """Return the highest folder with a partitioned write that this one is a partition of."""
        for owner in reversed([*owners(folder)]):
            if any(one.description.layout.partition_by for one in self.manifests(owner).values()):
                return owner
        return folder

    def entries(self, folder: Location) -> dict[str, fs.FileInfo]:
        """List a folder. Shards that have gone missing from it are there, as not found."""
        if folder not in self._entries:
            entries = self.snapshot.entries(folder)
            if missing := self._missing(folder):
                absent = {name: fs.FileInfo(name, fs.FileType.NotFound) for name in missing}
                entries = dict(sorted((entries | absent).items()))
            self._entries[folder] = entries
        return self._entries[folder]

    def claims_on(self, file: Location) -> list[Claim]:
        return [
            one for group in self._speaking_for(file) for one in group.claims.get(file.name, ())
        ]

    def is_being_replaced(self, single_file: Location) -> bool:
        """Say whether a job is replacing the file.

        The new manifest is published before the file is.
        """
        writes, tag = self.snapshot.writes(single_file.parent), file_tag(single_file.name)
        return any(tag_of(one) == tag and roles != {MANIFEST} for one, roles in writes.items())

    def lost_manifest(self, file: Location) -> str | None:
        """For a file that no manifest lists but one should, say what became of that manifest."""
        write = write_of_shard(file.name)
        for group in self._speaking_for(file):
            for manifest, problem in group.problems.items():
                return f"{manifest.name} {problem}"
        return write and (
            f"{control_file(file.parent, write, MANIFEST).name} is missing. Copy the whole folder, "
            "as `cp -r data new` does; a pattern such as `data/*` leaves hidden files behind"
        )

    def _speaking_for(self, file: Location) -> list[_Manifests]:
        """A shard's manifest is in its table's folder, and a single file's is beside it."""
        folder, name = file.parent, file.name
        tables = [self._of(owner) for owner in owners(folder)] if write_of_shard(name) else []
        return [*tables, self._of(folder, file_tag(name))]

    def _missing(self, folder: Location) -> list[str]:
        groups, present = [*map(self._of, owners(folder))], self.snapshot.entries(folder)
        expected = {
            name: claim
            for group in groups
            for name, claim in group.expected.get(folder, {}).items()
        }
        missing = [
            name
            for name in expected
            if name not in present and not any(name in group.retired for group in groups)
        ]
        if not missing:
            return []
        is_removed = self.snapshot.is_removed(folder)
        # A manifest with no `retires` cannot say that it filled an emptied folder anew. That is
        # taken as said if nothing older is left there.
        left = [
            file for file, _ in walk(folder, self.snapshot.entries) if write_of_shard(file.name)
        ]
        oldest = min(left, key=lambda file: file.name, default=None)
        cannot_say = oldest and any(one.manifest.retires is None for one in self.claims_on(oldest))
        renewal = oldest and cannot_say and write_of_shard(oldest.name)

        def went_with_its_folder(name: str) -> bool:
            is_in_partition = expected[name].manifest_file.parent != folder
            return (is_in_partition and is_removed) or (write_of_shard(name) or "") < (
                renewal or ""
            )

        return [name for name in missing if not went_with_its_folder(name)]

    def _of(self, folder: Location, tag: str = "") -> _Manifests:
        if folder not in self._writes:
            visible, self._writes[folder] = self.snapshot.entries(folder), {}
            for write, roles in reversed(self.snapshot.writes(folder).items()):
                if MANIFEST in roles and control_file(folder, write, MANIFEST).name in visible:
                    self._writes[folder].setdefault(tag_of(write), []).append(write)
        if not (writes := self._writes[folder].get(tag)):
            return _NO_MANIFESTS
        if (folder, tag) not in self._loaded:
            files = [control_file(folder, write, MANIFEST) for write in writes]
            self._loaded[folder, tag] = _Manifests(files)
        return self._loaded[folder, tag]


_NO_MANIFESTS = _Manifests([])
