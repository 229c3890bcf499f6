"""What an append needs to know of earlier writes, from a folder's names and its last manifests."""

from collections.abc import Collection, Iterator

from sparktfrecord.errors import PathError
from sparktfrecord.files.locations import Location
from sparktfrecord.files.partitions import is_hidden
from sparktfrecord.schema.profile import Description
from sparktfrecord.tfrecord import control
from sparktfrecord.tfrecord.control import MANIFEST, STAGING, control_file
from sparktfrecord.tfrecord.manifest import Manifest, UnusableManifest, load_manifest
from sparktfrecord.tfrecord.recovery import ABANDONED_STAGING_SECONDS

_MANIFEST_NAME_LENGTH = len(".tfrecord-.json") + 20


class History:
    def __init__(self, folder: Location) -> None:
        self._folder, self._names = folder, folder.names()
        self._manifests = [
            name
            for name in self._names
            if len(name) == _MANIFEST_NAME_LENGTH and name.endswith(MANIFEST) and name[0] == "."
        ]

    @property
    def last_write(self) -> str | None:
        found = control.write_and_role(max(self._manifests, default=""))
        return found and found[0]

    def last_number(self, name: str) -> int | None:
        """Return the highest number that a `write_id` of this name has had."""
        if all(map(is_hidden, self._names)):
            return None
        return next(
            (one.write_ids[name] for one in self._newest_first() if name in one.write_ids), None
        )

    def is_routine(self, description: Description, partitions: Collection[str], own: str) -> bool:
        """Whether an append can go in with no look at the rest of the folder.

        Rows like those of the last write, which are still there, fit whatever those fit.
        """
        if not (write := self.last_write) or self._has_unsettled_writes(own):
            return False
        try:
            last = load_manifest(control_file(self._folder, write, MANIFEST).read_bytes())
        except (PathError, UnusableManifest):
            return False
        sizes = (
            (one.vector_size, last.description.profile(name).vector_size)
            for name, one in description.profiles.items()
        )
        return (
            last.description.layout == description.layout
            and all(new in (None, old) for new, old in sizes)
            and (self._folder / next(iter(last.shards))).exists()
            # A partition that is made anew may have earlier shards to retire.
            and not any(
                all(map(is_hidden, (self._folder / one).names())) for one in partitions if one
            )
        )

    def _has_unsettled_writes(self, own: str) -> bool:
        hidden = (
            name
            for name in self._names
            if name[0] == "." and not name.endswith((MANIFEST, "index"))
        )
        return any(
            write != own
            and (role != STAGING or control.age_seconds(write) > ABANDONED_STAGING_SECONDS)
            for write, role in filter(None, map(control.write_and_role, hidden))
        )

    def _newest_first(self) -> Iterator[Manifest]:
        for file in (self._folder / name for name in sorted(self._manifests, reverse=True)):
            try:
                # An empty manifest only keeps a stopped write from committing.
                if content := file.read_bytes():
                    yield load_manifest(content)
            except UnusableManifest as problem:
                raise PathError(
                    f"Cannot tell which rows have been written: {file} {problem}. Restore that "
                    "file, or write to a new folder."
                ) from None
