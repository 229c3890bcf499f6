"""Google Cloud Storage, through Google's client."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from sparktfrecord.arguments import import_extra
from sparktfrecord.files.stores.bucket import MARK, Bucket, Object
from sparktfrecord.files.stores.remote_files import Fetched
from sparktfrecord.files.stores.store import COPY_BYTES, connection

_SCOPES = ["https://www.googleapis.com/auth/devstorage.read_write"]


@dataclass(frozen=True, repr=False)
class Gcs(Bucket):
    """With no other credentials, each machine uses Google's default ones."""

    bucket: str
    endpoint: str | None = None
    is_anonymous: bool = False
    uses_machine_identity: bool = False
    # What a service account's JSON key file holds.
    service_account: str | None = None
    paying_project: str | None = None

    @property
    def _bucket(self) -> Any:
        return connection(Gcs._connect, self, ("GOOGLE_", "STORAGE_EMULATOR_HOST"))

    def _connect(self) -> Any:
        from google.auth import compute_engine, credentials
        from google.cloud.storage import Client
        from google.oauth2 import service_account

        identity: Any = None
        if self.is_anonymous:
            identity = credentials.AnonymousCredentials()
        elif self.service_account:
            account = json.loads(self.service_account)
            identity = service_account.Credentials.from_service_account_info(
                account, scopes=_SCOPES
            )
        elif self.uses_machine_identity:
            identity = compute_engine.Credentials()
        options = {"api_endpoint": self.endpoint} if self.endpoint else None
        return Client(None, identity, client_options=options).bucket(
            self.bucket, self.paying_project
        )

    @contextlib.contextmanager
    def _translated(self) -> Iterator[None]:
        storage = import_extra("google.cloud.storage.exceptions", "gcs")
        from google.api_core import exceptions
        from google.auth.exceptions import GoogleAuthError

        try:
            yield
        except exceptions.NotFound as error:
            raise FileNotFoundError(error.message.rstrip(".")) from None
        except (exceptions.Forbidden, exceptions.Unauthorized, GoogleAuthError) as error:
            raise PermissionError(str(error).rstrip(".")) from None
        except (
            exceptions.GoogleAPIError,
            storage.InvalidResponse,
            storage.DataCorruption,
        ) as error:
            raise OSError(str(error).rstrip(".")) from None

    def _head(self, key: str) -> Object | None:
        blob = self._bucket.get_blob(key)
        return blob and _object(blob)

    def _list(self, prefix: str, any_one: bool = False) -> list[Object]:
        request = {"max_results": 1} if any_one else {"delimiter": "/"}
        try:
            with self._translated():
                blobs = self._bucket.list_blobs(prefix=prefix, **request)
                return [*map(_object, blobs), *map(Object, blobs.prefixes)]
        except FileNotFoundError:
            raise OSError(f'the bucket "{self.bucket}" does not exist') from None

    def _get(self, key: str, start: int, end: int) -> Fetched:
        blob = self._bucket.blob(key)
        content = blob.download_as_bytes(start=start, end=end - 1, raw_download=True, checksum=None)
        size = start + len(content)
        if size == end:
            # The client does not say how large the whole object is, but a generation never changes.
            size = _size_of(self, key, blob.generation)
        return Fetched(content, size, str(blob.generation))

    def _put(self, key: str, content: bytes, mark: str | None = None) -> bool:
        from google.api_core.exceptions import PreconditionFailed

        blob = self._bucket.blob(key)
        if mark:
            blob.metadata = {MARK: mark}
        try:
            blob.upload_from_string(content, "application/octet-stream", **_condition(bool(mark)))
        except PreconditionFailed:
            return False
        return True

    def _copy(self, source: str, target: str, must_be_new: bool) -> bool:
        from google.api_core.exceptions import PreconditionFailed

        old, new, token = self._bucket.blob(source), self._bucket.blob(target), None
        try:
            while token := new.rewrite(old, token, **_condition(must_be_new))[0]:
                pass
        except PreconditionFailed:
            return False
        return True

    def _writer(self, key: str) -> Any:
        return self._bucket.blob(key).open("wb", chunk_size=2 * COPY_BYTES)

    def _delete(self, key: str) -> None:
        with contextlib.suppress(FileNotFoundError), self._translated():
            self._bucket.delete_blob(key)


def _object(blob: Any) -> Object:
    mark = (blob.metadata or {}).get(MARK)
    return Object(blob.name, blob.size or 0, blob.updated, str(blob.generation), mark)


def _condition(must_be_new: bool) -> dict[str, Any]:
    from google.cloud.storage.retry import DEFAULT_RETRY

    return {"if_generation_match": 0 if must_be_new else None, "retry": DEFAULT_RETRY}


@lru_cache(1024)
def _size_of(store: Gcs, key: str, generation: int) -> int:
    blob = store._bucket.blob(key, generation=generation)
    blob.reload()
    return int(blob.size)
