"""Azure Blob Storage and Data Lake Storage, through Microsoft's client."""

import contextlib
import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from sparktfrecord.arguments import import_extra
from sparktfrecord.errors import SetupError
from sparktfrecord.files.stores.bucket import MARK, Bucket, Object
from sparktfrecord.files.stores.remote_files import Fetched
from sparktfrecord.files.stores.store import connection
from sparktfrecord.files.stores.uploads import PartWriter, Upload

# The client's own pauses start at 15 seconds.
_RETRIES = {"initial_backoff": 0, "increment_base": 2, "random_jitter_range": 1, "retry_total": 5}
_MAX_REQUEST_BYTES = 256 << 20
_COPY_POLL_SECONDS = 0.5
_TAKEN = ("BlobAlreadyExists", "ConditionNotMet", "TargetConditionNotMet")


@dataclass(frozen=True, repr=False)
class Azure(Bucket):
    """With no credentials, each machine looks in AZURE_STORAGE_*, and then signs in."""

    container: str
    account: str | None
    endpoint: str | None = None
    account_key: str | None = None
    signature: str | None = None
    # The name of a class of azure.identity, and its arguments.
    identity: tuple[str, tuple[tuple[str, Any], ...]] | None = None

    def blob(self, key: str) -> Any:
        return self._client.get_blob_client(key)

    @property
    def _client(self) -> Any:
        return connection(Azure._connect, self, "AZURE_")

    def _connect(self) -> Any:
        blobs, found = import_extra("azure.storage.blob", "azure"), _from_environment()
        if not (account := self.account or found.get("AccountName")):
            raise SetupError(
                f'"az://{self.container}" names no account. Set AZURE_STORAGE_ACCOUNT_NAME, or '
                f'write "az://{self.container}@account".'
            )
        found = found if found.get("AccountName", account) == account else {}
        key, signature = self.account_key, self.signature
        if not (key or signature or self.identity):
            key, signature = found.get("AccountKey"), found.get("SharedAccessSignature")
        credential: Any = {"account_name": account, "account_key": key} if key else signature
        if not credential:
            name, arguments = self.identity or ("DefaultAzureCredential", ())
            credential = getattr(import_extra("azure.identity", "azure"), name)(**dict(arguments))
        usual = f"https://{account}.blob.{found.get('EndpointSuffix', 'core.windows.net')}"
        return blobs.ContainerClient(
            self.endpoint or found.get("BlobEndpoint", usual),
            self.container,
            credential,
            retry_policy=blobs.ExponentialRetry(**_RETRIES),
            max_single_get_size=_MAX_REQUEST_BYTES,
        )

    @contextlib.contextmanager
    def _translated(self) -> Iterator[None]:
        errors = import_extra("azure.core.exceptions", "azure")
        try:
            yield
        except errors.AzureError as error:
            # The query of a URL can hold a signature.
            reason = re.sub(r"\?\S+", "", str(error).partition("\n")[0]).rstrip(".")
            reason = f"Azure answered {_code(error)}: {reason}" if _code(error) else reason
            is_denied = getattr(error, "status_code", None) in (401, 403)
            kind = PermissionError if is_denied else OSError
            raise (FileNotFoundError if _code(error) == "BlobNotFound" else kind)(reason) from None

    def _head(self, key: str) -> Object | None:
        with contextlib.suppress(FileNotFoundError), self._translated():
            return _object(self.blob(key).get_blob_properties())
        return None

    def _list(self, prefix: str, any_one: bool = False) -> list[Object]:
        if any_one:
            found = islice(self._client.list_blobs(prefix or None, results_per_page=1), 1)
        else:
            found = self._client.walk_blobs(prefix or None, include=["metadata"])
        return [_object(one) if hasattr(one, "size") else Object(one.name) for one in found]

    def _get(self, key: str, start: int, end: int) -> Fetched:
        found = self.blob(key).download_blob(start, end - start, decompress=False)
        size = int(found.properties.content_range.rpartition("/")[2])
        return Fetched(found.readall(), size, found.properties.etag.strip('"'))

    def _put(self, key: str, content: bytes, mark: str | None = None) -> bool:
        try:
            self.blob(key).upload_blob(content, overwrite=not mark, metadata=mark and {MARK: mark})
        except Exception as error:
            if _code(error) not in _TAKEN:
                raise
            return False
        return True

    def _copy(self, source: str, target: str, must_be_new: bool) -> bool:
        from azure.core import MatchConditions

        blob = self.blob(target)
        condition = {"match_condition": MatchConditions.IfMissing} if must_be_new else {}
        try:
            status = blob.start_copy_from_url(self.blob(source).url, **condition)["copy_status"]
        except Exception as error:
            if _code(error) not in _TAKEN:
                raise
            return False
        while status == "pending":
            time.sleep(_COPY_POLL_SECONDS)
            status = blob.get_blob_properties().copy.status
        if status != "success":
            raise OSError(f'Azure\'s copy ended as "{status}"')
        return True

    def _writer(self, key: str) -> PartWriter:
        return PartWriter(partial(self._put, key), lambda: _Blocks(self.blob(key)))

    def _delete(self, key: str) -> None:
        with contextlib.suppress(FileNotFoundError), self._translated():
            self.blob(key).delete_blob()

    def delete_folder(self, path: str) -> None:
        """In an account with a hierarchical namespace, the folder itself is a blob."""
        super().delete_folder(path)
        self.delete_file(path)


class _Blocks(Upload):
    def __init__(self, blob: Any) -> None:
        self._blob = blob

    def add(self, number: int, content: bytes) -> str:
        self._blob.stage_block(name := f"{number:06}", content)
        return name

    def complete(self, parts: list[str]) -> None:
        self._blob.commit_block_list(parts)


def _from_environment() -> dict[str, str]:
    """Return the parts of a connection string."""
    pairs = os.environ.get("AZURE_STORAGE_CONNECTION_STRING", "").split(";")
    found = {name: value for name, _, value in (pair.partition("=") for pair in pairs) if value}
    variables = {
        "AccountName": "AZURE_STORAGE_ACCOUNT_NAME",
        "AccountKey": "AZURE_STORAGE_ACCOUNT_KEY",
        "SharedAccessSignature": "AZURE_STORAGE_SAS_TOKEN",
    }
    return found or {
        part: os.environ[name] for part, name in variables.items() if name in os.environ
    }


def _object(blob: Any) -> Object:
    metadata = blob.metadata or {}
    if "hdi_isfolder" in metadata:
        return Object(f"{blob.name}/")
    return Object(
        blob.name, blob.size, blob.last_modified, blob.etag.strip('"'), metadata.get(MARK)
    )


def _code(error: Exception) -> str | None:
    code = getattr(error, "error_code", None)
    return getattr(code, "value", code)
