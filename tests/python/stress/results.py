"""Batch jobs whose every file says which of them wrote it."""

from models import scaling
from sparktfrecord.files.uris import Resolver


def job_folder(parent, name, factor):
    """Its name is the key's, which shows in the header. The bad record shows it too."""
    (folder := parent / name).mkdir()
    scaling(folder / "model", factor)
    (folder / "records").write_text(f'{{"{name}": 1, "x": 1}}\n{{"{name}": 2}}\n')
    return folder


def prefix_in(path):
    folder, mark, query = path.partition("?")
    return f"{folder}/results{mark}{query}"


def published(prefix):
    folder = Resolver().one(prefix).parent
    names = [entry.base_name for entry in folder.entries() if entry.base_name[0] != "."]
    return {name: (folder / name).read_bytes() for name in names}
