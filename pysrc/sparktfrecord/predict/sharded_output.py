"""Files named `<prefix>-00000-of-0000N`, which replace an earlier run's all together."""

import re
from collections.abc import Callable, Sequence

from sparktfrecord.errors import PathError
from sparktfrecord.files.locations import Location
from sparktfrecord.tfrecord.transaction import Transaction


class ShardedOutput(Transaction):
    def __init__(self, prefix: Location, suffix: str = "") -> None:
        super().__init__(prefix, is_folder=False)
        self._suffix = suffix
        self._own_name = re.compile(
            rf"{re.escape(prefix.name)}(-\d{{5,}}-of-\d{{5,}}(\.csv|\.parquet)?|_header\.csv)"
        )

    def would_replace(self, file: Location) -> bool:
        return file.parent == self.folder and bool(self._own_name.fullmatch(file.name))

    def publish(
        self,
        staged: Sequence[str],
        header: bytes | None = None,
        before_commit: Callable[[], object] | None = None,
    ) -> list[str]:
        """Return the shards' paths."""
        if not set(staged) <= self.staged_sizes().keys():
            raise PathError(
                f"Files that tasks wrote for {self.target} are missing, so none was published. "
                "Executors and the driver must share that storage."
            )
        prefix = self.target.name
        files = {
            f"{prefix}-{index:05}-of-{len(staged):05}{self._suffix}": name
            for index, name in enumerate(staged)
        }
        paths = [str(self.folder / name) for name in files]
        if header is not None:
            (self.staging / "header").write_bytes(header)
            files[f"{prefix}_header.csv"] = "header"
        with self.turn() as names:
            old = [name for name in names if self._own_name.fullmatch(name)]
            self.commit_in_place(files, old, before_commit=before_commit)
        return paths
