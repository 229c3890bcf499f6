"""What a file is, by its name and by its first bytes."""

import codecs
import re

TFRECORD, PARQUET, CSV, JSON = "TFRecord", "Parquet", "CSV", "JSON"
ARRAY_RECORD, OTHER = "ArrayRecord", "other"
TEXT_FORMATS = (CSV, JSON)
HEAD_BYTES = 4096

_PACKED = r"(\.(gz|bz2|zst))?"
_NUMBERED = r"(-\d+-of-\d+)?"
_NOTES = "readme|licen[cs]e|copying|notice|citation|changelog|authors"
_OTHER_ENDINGS = (
    "arrow|avro|bib|bmp|cfg|config|crc|docx?|feather|gif|h5|hdf5|html?|idx|index|ini|ipynb|jpe?g|"
    "keras|lock|log|md|md5|metadata|npy|npz|orc|pb|pbtxt|pdf|pickle|pkl|png|py|r|rds|rmd|rst|sh|"
    "sha256|svg|tar|textproto|tfidx|tfindex|tgz|tiff?|toml|txtpb|webp|xlsx?|xml|ya?ml|zip"
)
# The first that matches counts. A ".txt" file can be a note, a table or lines of JSON.
_NAMES = {
    OTHER: rf".*\.({_OTHER_ENDINGS}){_PACKED}|({_NOTES})([._-].*)?|thumbs\.db|~\$.*",
    PARQUET: r".*\.(parquet|parq|pq)",
    ARRAY_RECORD: rf".*\.(array_?record|riegeli){_NUMBERED}",
    CSV: rf".*\.[ct]sv{_NUMBERED}{_PACKED}",
    JSON: rf".*\.(jsonl?|ndjson|geojson){_NUMBERED}{_PACKED}",
    "text": rf".*\.txt{_PACKED}",
}
_NAME = re.compile(
    "|".join(f"(?P<{name}>{pattern})" for name, pattern in _NAMES.items()), re.DOTALL
)
_MAGIC = {
    b"PAR1": PARQUET,
    bytes.fromhex("83af70d10d884a3f"): ARRAY_RECORD,
    b"ARROW1": "Arrow",
    b"Obj\x01": "Avro",
    b"PK\x03\x04": "ZIP or Excel",
    b"\x93NUMPY": "NumPy",
    b"\x89HDF\r\n": "HDF5",
}
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")
_REMEDIES = {
    TFRECORD: "Use read_tfrecord(), tfrecord_batches() or spark_read_tfrecord().",
    PARQUET: "Use parquet_batches(), or make TFRecord of it with `sparktfrecord convert`.",
    CSV: "Make TFRecord of it with `sparktfrecord convert`, or read it and use write_tfrecord().",
    JSON: "Make TFRecord of JSON Lines with `sparktfrecord convert`, or use batch_predict().",
    ARRAY_RECORD: "Read it with the array_record library, and pass its records to "
    'write_tfrecord() with record_type = "ByteArray".',
}


def format_by_name(name: str) -> str | None:
    """None is for a name that TFRecord files could well have."""
    match = _NAME.fullmatch(name.lower())
    return match and match.lastgroup


def format_by_magic(head: bytes) -> str | None:
    return next((name for magic, name in _MAGIC.items() if head.startswith(magic)), None)


def text_format(head: bytes) -> str | None:
    """Any text that is not JSON counts as CSV. A record's header always has a control byte."""
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        head = head.decode("utf-16", "ignore").encode()
    if not head or _CONTROL.search(head):
        return None
    return JSON if re.match(rb'\s*(\{|\[\s*[-\d"{\[])', head.removeprefix(codecs.BOM_UTF8)) else CSV


def mistaken(found: str, wanted: str) -> tuple[str, str]:
    """Say what a file is instead, and what to do about that."""
    kind = "CSV or other text" if found == CSV else found
    remedy = _REMEDIES.get(found, "Read it with its own library, and pass on the table.")
    return f"it is {'an' if kind[0] == 'A' else 'a'} {kind} file, not {wanted}", remedy
