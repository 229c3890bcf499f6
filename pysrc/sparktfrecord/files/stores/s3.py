"""S3 through botocore. pyarrow's client cannot encrypt, pay, or create an object only once."""

import contextlib
import importlib
import json
import os
import ssl
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from sparktfrecord.errors import SetupError
from sparktfrecord.files.stores.bucket import MARK, Bucket, Object, key_of, new_mark
from sparktfrecord.files.stores.remote_files import Fetched, writable
from sparktfrecord.files.stores.store import connection
from sparktfrecord.files.stores.uploads import PART_BYTES, PartWriter, Upload
from sparktfrecord.threads import for_each

Pairs = tuple[tuple[str, Any], ...]

# With their pauses, these outlast about half a minute of throttling.
ATTEMPTS = 7
_MAX_COPY_BYTES = 5 << 30
_COPIED_PART_BYTES = 1 << 30
_TAKEN = ("PreconditionFailed", "ConditionalRequestConflict")
_TOO_LARGE = ("InvalidRequest", "EntityTooLarge")
# Ends the name of a small object that stands for an upload which lacks only its completion.
_TICKET = ".pending-upload"


@dataclass(frozen=True, repr=False)
class Role:
    request: Pairs
    endpoint: str | None
    region: str | None


@dataclass(frozen=True, repr=False)
class S3(Bucket):
    """What is None comes from AWS's usual environment, on each machine."""

    bucket: str
    endpoint: str | None = None
    region: str | None = None
    is_path_style: bool = False
    is_anonymous: bool = False
    # The access key, the secret key and the session token.
    keys: tuple[str, str, str | None] | None = None
    # With no keys: botocore's names for the only places to look for them.
    key_sources: tuple[str, ...] | None = None
    role: Role | None = None
    requester_pays: bool = False
    # The arguments of each request that makes an object, such as its encryption.
    storage: Pairs = ()

    defers_uploads = True

    def create_for(self, path: str, target: str) -> pa.NativeFile:
        """A large file is uploaded to its target, where nobody sees it until it is moved."""
        key = key_of(path)
        begin = partial(_DeferredUpload, self, key_of(target), key + _TICKET)
        return writable(PartWriter(partial(self._put, key), begin), self._translated)

    def staged_path(self, path: str, size: int) -> str:
        return path + _TICKET if size > PART_BYTES else path

    def move(self, source: str, target: str) -> None:
        if not source.endswith(_TICKET):
            return super().move(source, target)
        upload, parts = self._redeemed(source)
        assert upload.name["Key"] == key_of(target)
        with self._translated():
            upload.complete(parts)
        with contextlib.suppress(OSError), self._translated():
            self.call("delete_object", Key=key_of(source))

    def _redeemed(self, ticket: str) -> tuple["_Upload", list[dict[str, Any]]]:
        *upload, parts = json.loads(self.read_bytes(ticket))
        return _Upload(self, *upload), parts

    def call(self, operation: str, **arguments: Any) -> dict[str, Any]:
        client = connection(S3._connect, self, "AWS_")
        if self.requester_pays:
            arguments["RequestPayer"] = "requester"
        if operation in ("put_object", "copy_object", "create_multipart_upload"):
            arguments.update(self.storage)
        request = partial(getattr(client, operation), Bucket=self.bucket, **arguments)
        for _ in range(ATTEMPTS - 1):
            try:
                return request()
            except Exception as error:
                # An upload that was cut short on its way, which botocore does not send again.
                if _code(error) != "IncompleteBody":
                    raise
        return request()

    def _connect(self) -> Any:
        import botocore.config
        import botocore.credentials
        import botocore.handlers

        session = _session()
        config = botocore.config.Config(
            signature_version=botocore.UNSIGNED if self.is_anonymous else None,
            # Hadoop's connector pays no heed to the environment's proxy either.
            proxies={},
            retries={"mode": "standard", "total_max_attempts": ATTEMPTS},
            max_pool_connections=64,
            parameter_validation=False,
            # Records have checksums of their own, and many servers refuse AWS's newer ones.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
            s3={
                "addressing_style": "path" if self.is_path_style else "auto",
                "payload_signing_enabled": False,
            },
        )
        verify = os.environ.get("AWS_CA_BUNDLE") or ssl.get_default_verify_paths().cafile
        region = self.region or session.get_config_variable("region") or "us-east-1"
        if self.keys:
            session.set_credentials(*self.keys)
        elif self.key_sources is not None:
            chain = session.get_component("credential_provider")
            chain.providers = [one for one in chain.providers if one.METHOD in self.key_sources]
        if role := self.role:
            where = {"region_name": role.region or region, "endpoint_url": role.endpoint}
            sts = session.create_client("sts", **where, verify=verify, config=config)
            renew = botocore.credentials.create_assume_role_refresher(sts, dict(role.request))
            # botocore has no public way to give a session credentials that renew themselves.
            session._credentials = botocore.credentials.DeferredRefreshableCredentials(
                renew, "role"
            )
        # Asking leave to send a body would make two round trips of every upload.
        session.unregister("before-call.s3", botocore.handlers.add_expect_header)
        return session.create_client(
            "s3", region, endpoint_url=self.endpoint, verify=verify, config=config
        )

    @contextlib.contextmanager
    def _translated(self) -> Iterator[None]:
        errors = _botocore("exceptions")
        try:
            yield
        except errors.ClientError as error:
            reason = f"S3 answered {_code(error)}: {error.response['Error'].get('Message')}"
            kind = PermissionError if _status(error) == 403 else OSError
            kind = FileNotFoundError if _code(error) == "NoSuchKey" else kind
            raise kind(reason.rstrip(".")) from None
        except (errors.NoCredentialsError, errors.PartialCredentialsError):
            raise PermissionError(
                "no AWS credentials were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
                "or in Spark fs.s3a.access.key and fs.s3a.secret.key"
            ) from None
        except errors.BotoCoreError as error:
            raise OSError(str(error).rstrip(".")) from None

    def _head(self, key: str) -> Object | None:
        try:
            found = self.call("head_object", Key=key)
        except Exception as error:
            if _status(error) not in (403, 404) or error.operation_name != "HeadObject":  # type: ignore[attr-defined]
                raise
            return self._listed(key) if _status(error) == 403 else None
        mark = {name.lower(): text for name, text in found.get("Metadata", {}).items()}.get(MARK)
        return Object(key, found["ContentLength"], found["LastModified"], found["ETag"], mark)

    def _listed(self, key: str) -> Object | None:
        """To credentials that are limited to a prefix, a missing key is a forbidden one."""
        with contextlib.suppress(PermissionError), self._translated():
            return next((one for one in self._list(key, any_one=True) if one.key == key), None)
        return None

    def _list(self, prefix: str, any_one: bool = False) -> Iterator[Object]:
        request: dict[str, Any] = {"MaxKeys": 1} if any_one else {"Delimiter": "/"}
        while True:
            page = self.call("list_objects_v2", Prefix=prefix, **request)
            for one in page.get("Contents", ()):
                yield Object(one["Key"], one["Size"], one["LastModified"], one.get("ETag", ""))
            yield from (Object(one["Prefix"]) for one in page.get("CommonPrefixes", ()))
            if not page.get("IsTruncated") or (any_one and page.get("Contents")):
                return
            request["ContinuationToken"] = page["NextContinuationToken"]

    def _get(self, key: str, start: int, end: int, attempts: int = ATTEMPTS) -> Fetched:
        from botocore.exceptions import BotoCoreError

        found = self.call("get_object", Key=key, Range=f"bytes={start}-{end - 1}")
        try:
            content = found["Body"].read()
        except BotoCoreError:
            # botocore tries again only until the answer begins.
            if attempts == 1:
                raise
            return self._get(key, start, end, attempts - 1)
        size = found.get("ContentRange", f"/{len(content)}").rpartition("/")[2]
        return Fetched(content, int(size), found["ETag"])

    def _put(self, key: str, content: bytes, mark: str | None = None) -> bool:
        once = {"Metadata": {MARK: mark}, **_condition(must_be_new=True)} if mark else {}
        try:
            self.call("put_object", Key=key, Body=content, **once)
        except Exception as error:
            if _code(error) in _TAKEN:
                return False
            if not mark or _code(error) != "NotImplemented":
                raise
            return self._put(key, content)
        return True

    def _copy(self, source: str, target: str, must_be_new: bool) -> bool:
        origin = {"Bucket": self.bucket, "Key": source}
        if not must_be_new:
            try:
                self.call("copy_object", Key=target, CopySource=origin)
                return True
            except Exception as error:
                if _code(error) not in _TOO_LARGE:
                    raise
                if self.size_and_tag(f"/{source}")[0] <= _MAX_COPY_BYTES:
                    raise
        size, upload = self.size_and_tag(f"/{source}")[0], _Upload.begin(self, target)

        def copy_part(start: int) -> dict[str, Any]:
            span = f"bytes={start}-{min(start + _COPIED_PART_BYTES, size) - 1}"
            number = start // _COPIED_PART_BYTES + 1
            return upload.part("upload_part_copy", number, CopySource=origin, CopySourceRange=span)

        with upload.given_up_on_failure():
            parts = for_each(copy_part, range(0, size, _COPIED_PART_BYTES), is_local=False)
            return upload.complete(parts, must_be_new)

    def _writer(self, key: str) -> PartWriter:
        return PartWriter(partial(self._put, key), partial(_Upload.begin, self, key))

    def _delete(self, key: str) -> None:
        if key.endswith(_TICKET):
            with contextlib.suppress(FileNotFoundError):
                self._redeemed(f"/{key}")[0].give_up()
        self.call("delete_object", Key=key)


@dataclass
class _Upload(Upload):
    store: S3
    # The key and the upload's ID, as requests name them.
    name: dict[str, str]
    mark: str

    @staticmethod
    def begin(store: S3, key: str) -> "_Upload":
        mark = new_mark()
        begun = store.call("create_multipart_upload", Key=key, Metadata={MARK: mark})
        return _Upload(store, {"Key": key, "UploadId": begun["UploadId"]}, mark)

    def add(self, number: int, content: bytes) -> dict[str, Any]:
        return self.part("upload_part", number, Body=content)

    def part(self, operation: str, number: int, **arguments: Any) -> dict[str, Any]:
        answer = self.store.call(operation, PartNumber=number, **self.name, **arguments)
        return {"PartNumber": number, "ETag": answer.get("CopyPartResult", answer)["ETag"]}

    def complete(self, parts: list[dict[str, Any]], must_be_new: bool = False) -> bool:
        request = {**self.name, "MultipartUpload": {"Parts": parts}, **_condition(must_be_new)}
        try:
            self.store.call("complete_multipart_upload", **request)
        except Exception as error:
            if must_be_new and _code(error) == "NotImplemented":
                return self.complete(parts)
            # An attempt whose answer was lost has ended the upload, and made the object.
            may_be_made = _code(error) in ("NoSuchUpload", *_TAKEN)
            if may_be_made and self.store.bears(self.name["Key"], self.mark):
                return True
            if _code(error) not in _TAKEN:
                raise
            self.give_up()
            return False
        return True

    def give_up(self) -> None:
        with contextlib.suppress(OSError), self.store._translated():
            self.store.call("abort_multipart_upload", **self.name)


class _DeferredUpload(_Upload):
    def __init__(self, store: S3, key: str, ticket: str) -> None:
        super().__init__(**vars(_Upload.begin(store, key)))
        self._ticket = ticket

    def complete(self, parts: list[dict[str, Any]], must_be_new: bool = False) -> bool:
        return self.store._put(self._ticket, json.dumps([self.name, self.mark, parts]).encode())


def own_keys() -> tuple[str, str, str | None] | None:
    """Return the keys that AWS's usual environment has on this machine."""
    found = _session().get_credentials()
    return found and tuple(found.get_frozen_credentials())[:3]


def _session() -> Any:
    return _botocore("session").get_session()


def _botocore(module: str) -> Any:
    try:
        return importlib.import_module(f"botocore.{module}")
    except ModuleNotFoundError:
        raise SetupError(
            "S3 needs the Python module botocore, on the driver and on the executors. Install it."
        ) from None


def _condition(must_be_new: bool) -> Mapping[str, str]:
    return {"IfNoneMatch": "*"} if must_be_new else {}


def _code(error: Exception) -> str | None:
    return (getattr(error, "response", None) or {}).get("Error", {}).get("Code")


def _status(error: Exception) -> int | None:
    return (
        (getattr(error, "response", None) or {}).get("ResponseMetadata", {}).get("HTTPStatusCode")
    )
