"""The progress bar of long jobs."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tqdm import tqdm

_QUIET_SECONDS = 2


def progress_bar(label: str, unit: str, total: int | None, show: bool | None) -> "tqdm":
    """Return a bar that appears once a job proves long; with `show=None`, on a terminal only."""
    # Executors import this module too, and they need not have tqdm.
    from tqdm import tqdm

    return tqdm(
        desc=label,
        unit=f" {unit}",
        total=total,
        delay=_QUIET_SECONDS,
        leave=False,
        disable=None if show is None else not show,
    )
