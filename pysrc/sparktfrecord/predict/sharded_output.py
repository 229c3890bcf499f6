"""Files named `<prefix>-00000-of-0000N`, which appear only when all of them are complete."""

import re
from collections.abc import Sequence

from sparktfrecord.errors import PathError
from sparktfrecord.storage.control import (
    STAGING,
    control_file,
    file_tag,
    new_write_id,
    roles_by_write,
    tag_of,
)
from sparktfrecord.storage.locations import Location, for_each


class ShardedOutput:
    def __init__(self, prefix: Location, suffix: str = "") -> None:
        self._prefix, self._suffix = prefix, suffix
        self._id = new_write_id(prefix.name)
        self.staging = control_file(prefix.parent, self._id, STAGING)
        self._own_name = re.compile(
            rf"{re.escape(prefix.name)}(-\d{{5,}}-of-\d{{5,}}(\.csv|\.parquet)?|_header\.csv)"
        )

    def would_replace(self, file: Location) -> bool:
        return file.parent == self._prefix.parent and bool(self._own_name.fullmatch(file.name))

    def __enter__(self) -> "ShardedOutput":
        self.staging.make_folder()
        return self

    def __exit__(self, *failure: object) -> None:
        self.staging.delete(is_folder=True)

    def publish(self, staged: Sequence[str], header: bytes | None = None) -> list[str]:
        """Replace an earlier run's files, so that old and new shards never mix."""
        folder, prefix = self._prefix.parent, self._prefix.name
        if not set(staged) <= {entry.base_name for entry in self.staging.entries()}:
            raise PathError(
                f"Files that tasks wrote for {self._prefix} are missing, so none was published. "
                "Executors and the driver must share that storage."
            )
        names = [entry.base_name for entry in folder.entries()]
        old = [folder / name for name in names if self._own_name.fullmatch(name)]
        for_each(Location.delete, old, folder.is_local)
        for write in roles_by_write(names):
            if write < self._id and tag_of(write) == file_tag(prefix):
                control_file(folder, write, STAGING).delete(is_folder=True)
        if header is not None:
            (folder / f"{prefix}_header.csv").write_bytes(header)
        targets = {
            name: folder / f"{prefix}-{index:05}-of-{len(staged):05}{self._suffix}"
            for index, name in enumerate(staged)
        }
        for_each(lambda name: (self.staging / name).move_to(targets[name]), staged, folder.is_local)
        return [str(target) for target in targets.values()]
