"""The options of `format("tfrecord")`, and the settings that a source can see with no session."""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
from py4j.protocol import Py4JError

from sparktfrecord.errors import ArgumentError, SetupError
from sparktfrecord.files.hadoop import core_site
from sparktfrecord.files.s3_settings import s3_scope
from sparktfrecord.files.store_settings import USER_SETTING
from sparktfrecord.files.stores.azure import Azure
from sparktfrecord.files.stores.bucket import Bucket
from sparktfrecord.files.stores.s3 import S3
from sparktfrecord.files.stores.store import Store
from sparktfrecord.files.uri_parts import Uri
from sparktfrecord.files.uris import Resolver
from sparktfrecord.sources.pruning import filter_columns
from sparktfrecord.spark import settings as names
from sparktfrecord.spark.internals import hadoop_settings_at

_OWN_OPTIONS = (
    *("path", "paths", "recordType", "codec", "compression", "writeLocality", "partitionBy"),
    *("columns", "doubles", "vectors", "schema", "pathGlobFilter", "filter", "split"),
    *("checkpointLocation", "queryName"),
)
# Options that stand in for a setting.
_SETTINGS = {
    "partitionOverwriteMode": names.OVERWRITE_MODE,
    "maxRecordsPerFile": names.MAX_RECORDS_PER_FILE,
    "ignoreCorruptFiles": names.IGNORES_CORRUPT_FILES,
    "ignoreMissingFiles": names.IGNORES_MISSING_FILES,
    "fs.defaultFS": "fs.defaultFS",
    names.MARKS_SUCCESS: names.MARKS_SUCCESS,
}
_STORE_OPTIONS = ("fs.s3a.", "fs.gs.", "fs.azure.")
# Values that ask for what we do anyway.
_AS_WE_DO = {"mergeschema": "true", "recursivefilelookup": "false"}
_REMEDIES = {
    "replaceWhere": 'Set partitionOverwriteMode to "dynamic", with the option partitionBy.',
    "recursiveFileLookup": 'End the path in "/**" instead.',
    "modifiedAfter": "List the files that you want instead.",
    "modifiedBefore": "List the files that you want instead.",
    "basePath": "Read that folder, and filter on its partition columns.",
    "mergeSchema": "Schemas are always merged. Give one to choose the columns.",
}


def check_options(options: Mapping[str, str]) -> None:
    """Spark passes on whatever it is given, with the names in lower case."""
    known = {name.lower() for name in (*_OWN_OPTIONS, *_SETTINGS)}
    for name, value in options.items():
        if name in known or name.startswith(_STORE_OPTIONS) or _AS_WE_DO.get(name) == value.lower():
            continue
        shown = next((one for one in _REMEDIES if one.lower() == name), name)
        usable = ", ".join([*_OWN_OPTIONS, *_SETTINGS][2:-2])
        raise ArgumentError(
            f'format("tfrecord") cannot honour the option {shown}. '
            + _REMEDIES.get(shown, f"Its options are {usable}, and Hadoop's settings for stores.")
        )


def refuse_zoned_filter(given: str | None, schema: pa.Schema) -> None:
    """The option is worked out here, where the session's time zone is not known."""
    for name in filter_columns(given, schema.names) if given else ():
        if getattr(schema.field(name).type, "tz", None):
            raise ArgumentError(
                f'The option filter cannot use the timestamp "{name}". Use where() on the table, '
                "or `filter` in spark_read_tfrecord()."
            )


class SourceResolver(Resolver):
    """Has the options laid over the session's settings, as far as those can be seen."""

    def __init__(
        self, options: Mapping[str, str], registered: Mapping[str, str] | None, address: str | None
    ) -> None:
        """`registered` has the settings at registration. The file `address` leads to today's."""
        self._given = {name: options[name] for name in options if name.startswith(_STORE_OPTIONS)}
        self._given |= {one: options[name] for name, one in _SETTINGS.items() if name in options}
        self._is_registered, current = registered is not None, None
        if address is not None:
            with contextlib.suppress(OSError, Py4JError):
                current = hadoop_settings_at(json.loads(Path(address).read_text()), names.PATTERN)
        self.is_current = current is not None
        if registered is None or current is None:
            registered = {**core_site(), **(registered or {})}
        else:
            registered = current | {USER_SETTING: registered[USER_SETTING]}
        super().__init__({**registered, **self._given})

    def store(self, root: Uri, for_writing: bool) -> Store:
        """A session may name another endpoint, or ask for encryption, where we cannot see it."""
        store = super().store(root, for_writing)
        if isinstance(store, S3):
            scope = s3_scope(self._given if for_writing else self.hadoop, root.host)
            is_told = bool("endpoint_override=" in root.query or scope.get("fs.s3a.endpoint"))
            needed = 'the option fs.s3a.endpoint ("s3.amazonaws.com" for AWS) and the other fs.s3a'
        else:
            prefix = "fs.azure" if isinstance(store, Azure) else "fs.gs"
            has_options = any(name.startswith(f"{prefix}.") for name in self._given)
            is_told = has_options or not (for_writing and isinstance(store, Bucket))
            needed = f"as options the {prefix}"
        if not (self._is_registered or is_told):
            raise SetupError(
                f'format("tfrecord") cannot see the session\'s settings for "{root.host}". '
                f"Call spark_register_tfrecord() first, or give {needed} settings that you need."
            )
        return store
