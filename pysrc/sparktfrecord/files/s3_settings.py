"""From a URI and Hadoop's fs.s3a settings to an S3 store."""

import base64
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sparktfrecord.errors import SetupError
from sparktfrecord.files.hadoop import Scope, Settings
from sparktfrecord.files.stores.s3 import S3, Role, own_keys
from sparktfrecord.files.uri_parts import Uri

_PROVIDERS = "fs.s3a.aws.credentials.provider"
_ALGORITHM = ("fs.s3a.encryption.algorithm", "fs.s3a.server-side-encryption-algorithm")
_KEY = ("fs.s3a.encryption.key", "fs.s3a.server-side-encryption.key")
_ALGORITHMS = {"AES256": "AES256", "SSE-KMS": "aws:kms", "DSSE-KMS": "aws:kms:dsse"}
# These decide who asks, by what route, and whether data can be read at all.
_REFUSED = (
    "fs.s3a.accesspoint.arn",
    "fs.s3a.accesspoint.required",
    "fs.s3a.access.grants.enabled",
    "fs.s3a.delegation.token.binding",
    "fs.s3a.security.credential.provider.path",
    "fs.s3a.custom.signers",
    "fs.s3a.signing-algorithm",
    "fs.s3a.http.signer.enabled",
    "fs.s3a.client.s3.custom.headers",
    "fs.s3a.proxy.host",
    "fs.s3a.endpoint.fips",
    "fs.s3.cse.enabled",
)
_REFUSED_FOR_WRITING = (
    "fs.s3a.create.storage.class",
    "fs.s3.enableServerSideEncryption",
    "fs.s3.canned.acl",
)
# By the start of a provider's class name: where botocore finds the same keys.
_SOURCES = {
    "Simple": (),
    "Temporary": (),
    "Anonymous": (),
    "EnvironmentVariable": ("env",),
    "Profile": ("assume-role", "sso", "shared-credentials-file", "custom-process", "config-file"),
    "WebIdentity": ("assume-role-with-web-identity",),
    "Container": ("container-role",),
    "InstanceProfile": ("iam-role",),
    "IAMInstance": ("container-role", "iam-role"),
    "EC2Container": ("container-role", "iam-role"),
    "Default": (),
}
_HADOOPS_OWN_CHAIN = {"Simple", "EnvironmentVariable", "IAMInstance"}
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600}


def s3_scope(settings: Settings, bucket: str) -> Scope:
    def spellings(name: str) -> tuple[str, str]:
        return name.replace("fs.s3a.", f"fs.s3a.bucket.{bucket}."), name

    return Scope(settings, f'the bucket "{bucket}"', spellings)


def open_s3(uri: Uri, settings: Settings, for_writing: bool) -> S3:
    """What the URI gives comes first. How objects are stored is always the session's to say."""
    scope, given = (
        s3_scope(settings, uri.host),
        uri.options("region", "scheme", "endpoint_override"),
    )
    scope.refuse(*_REFUSED, *(_REFUSED_FOR_WRITING if for_writing else ()))
    scheme = "https" if scope.is_on("fs.s3a.connection.ssl.enabled", default=True) else "http"
    endpoint = given.get("endpoint_override") or scope.get("fs.s3a.endpoint")
    store = S3(
        uri.host,
        None if endpoint == "s3.amazonaws.com" else _url(endpoint, given.get("scheme", scheme)),
        given.get("region") or scope.get("fs.s3a.endpoint.region"),
        scope.is_on("fs.s3a.path.style.access"),
        requester_pays=scope.is_on("fs.s3a.requester.pays.enabled"),
        storage=tuple(_storage(scope)),
    )
    if uri.credentials:
        return replace(store, keys=(*uri.user_and_password, None))
    if "AssumedRole" in (scope.get(_PROVIDERS) or ""):
        store = replace(store, role=_role(scope))
        return _with_credentials(store, scope, "fs.s3a.assumed.role.credentials.provider")
    return _with_credentials(store, scope, _PROVIDERS)


def _url(endpoint: str | None, scheme: str) -> str | None:
    return f"{scheme}://{endpoint}" if endpoint and "://" not in endpoint else endpoint


def _storage(scope: Scope) -> Iterator[tuple[str, str]]:
    if algorithm := scope.get(*_ALGORITHM):
        if algorithm.upper() not in _ALGORITHMS:
            raise scope.refusal(scope.in_force(*_ALGORITHM))
        yield "ServerSideEncryption", _ALGORITHMS[algorithm.upper()]
    if algorithm and "KMS" in algorithm.upper():
        if key := scope.get(*_KEY):
            yield "SSEKMSKeyId", key
        if context := scope.get("fs.s3a.encryption.context"):
            pairs = (pair.partition("=") for pair in context.split(","))
            text = json.dumps({name.strip(): value.strip() for name, _, value in pairs})
            yield "SSEKMSEncryptionContext", base64.b64encode(text.encode()).decode()
    if acl := scope.get("fs.s3a.acl.default"):
        yield "ACL", re.sub("(?<=[a-z])(?=[A-Z])|_", "-", acl).lower()


def _with_credentials(store: S3, scope: Scope, setting: str) -> S3:
    classes = [one.strip().rpartition(".")[2] for one in (scope.get(setting) or "").split(",")]
    kinds = [next(filter(one.startswith, _SOURCES), None) for one in classes if one]
    if None in kinds:
        raise scope.refusal(setting)
    takes_keys = not kinds or {"Simple", "Temporary"} & set(kinds)
    if takes_keys and scope.is_hidden("fs.s3a.secret.key"):
        # The executors get the client's keys, as they would get the session's.
        if (keys := own_keys()) is None:
            raise SetupError(
                f"The Spark Connect server hides the keys that it has for {scope.subject}. Set "
                'AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY here, or write "s3://key:secret@bucket".'
            )
        return replace(store, keys=keys)
    if takes_keys and (access_key := scope.get("fs.s3a.access.key")):
        token = scope.get("fs.s3a.session.token")
        return replace(store, keys=(access_key, scope.require("fs.s3a.secret.key"), token))
    if takes_keys:
        scope.refuse_credential_store()
    if not kinds or "Default" in kinds or _HADOOPS_OWN_CHAIN.issubset(kinds):
        return store
    sources = tuple(source for kind in kinds for source in _SOURCES[kind or ""])
    return replace(store, key_sources=sources, is_anonymous="Anonymous" in kinds and not sources)


def _role(scope: Scope) -> Role:
    def setting(name: str) -> str | None:
        return scope.get(f"fs.s3a.assumed.role.{name}")

    duration = re.fullmatch(r"(\d+)([smh]?)", (setting("session.duration") or "30m").lower())
    if duration is None:
        raise scope.refusal("fs.s3a.assumed.role.session.duration")
    request: dict[str, Any] = {
        "RoleArn": scope.require("fs.s3a.assumed.role.arn"),
        "RoleSessionName": setting("session.name") or "sparktfrecord",
        "DurationSeconds": int(duration[1]) * _SECONDS[duration[2]],
        "Policy": setting("policy"),
        "ExternalId": setting("external.id"),
    }
    return Role(
        tuple((name, value) for name, value in request.items() if value),
        _url(setting("sts.endpoint"), "https"),
        setting("sts.endpoint.region"),
    )
