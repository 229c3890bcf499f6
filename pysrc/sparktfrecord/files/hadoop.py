"""Hadoop's settings for object stores: those that we honour, and those that we must refuse."""

from collections.abc import Mapping
from functools import partial

from pyarrow import fs

from sparktfrecord.errors import SetupError

Settings = Mapping[str, str]

# What Spark shows in the place of a secret.
_REDACTED = "*********(redacted)"

_AWS_ENDPOINT = "s3.amazonaws.com"
_DEFAULT_REGION = "us-east-1"

# By store: settings that decide who asks, by what route, and whether data can be read at all.
_ACCESS_SETTINGS = {
    "s3": (
        "fs.s3a.assumed.role.arn",
        "fs.s3a.requester.pays.enabled",
        "fs.s3a.accesspoint.arn",
        "fs.s3a.access.grants.enabled",
        "fs.s3a.delegation.token.binding",
        "fs.s3a.security.credential.provider.path",
        "fs.s3a.custom.signers",
        "fs.s3a.proxy.host",
        "fs.s3a.endpoint.fips",
    ),
    "gs": (
        "fs.gs.encryption.key",
        "fs.gs.requester.pays.mode",
        "fs.gs.auth.impersonation.service.account",
        "fs.gs.proxy.address",
    ),
}
# These decide how new objects are stored, and do not hinder reading.
_STORAGE_SETTINGS = {
    "s3": (
        "fs.s3a.encryption.algorithm",
        "fs.s3a.encryption.key",
        "fs.s3a.server-side-encryption-algorithm",
        "fs.s3a.server-side-encryption.key",
        "fs.s3a.acl.default",
        "fs.s3a.create.storage.class",
        "fs.s3.enableServerSideEncryption",
        "fs.s3.cse.enabled",
        "fs.s3.canned.acl",
    )
}
_CLIENT_SIDE_KEYS = ("sse-c", "cse-kms", "cse-custom", "true")
_OFF = ("", "false", "disabled", "none")
# Parts of the names of the providers whose keys we find too.
_USUAL_PROVIDERS = (
    "Anonymous",
    "Container",
    "Default",
    "EnvironmentVariable",
    "Instance",
    "Profile",
    "Simple",
    "Temporary",
    "WebIdentity",
)


def s3a_setting(settings: Settings, bucket: str, name: str) -> str | None:
    return settings.get(_spelling_in_force(settings, bucket, f"fs.s3a.{name}")) or None


def _spelling_in_force(settings: Settings, bucket: str, name: str) -> str:
    for_bucket = name.replace("fs.s3a.", f"fs.s3a.bucket.{bucket}.")
    return for_bucket if for_bucket in settings else name


def refuse_unhonoured(
    settings: Settings, store: str | None, bucket: str, for_writing: bool
) -> None:
    """Going on without such a setting could expose data, or use the wrong identity."""

    def value(name: str) -> str:
        return settings.get(_spelling_in_force(settings, bucket, name), "").strip().lower()

    refused = [name for name in _ACCESS_SETTINGS.get(store or "", ()) if value(name) not in _OFF]
    for name in _STORAGE_SETTINGS.get(store or "", ()):
        hinders_reading = value(name) in _CLIENT_SIDE_KEYS and "ServerSide" not in name
        if value(name) not in _OFF and (for_writing or hinders_reading):
            refused.append(name)
    providers = (s3a_setting(settings, bucket, "aws.credentials.provider") or "").split(",")
    if store == "s3" and not all(
        any(part in provider.rpartition(".")[2] for part in _USUAL_PROVIDERS)
        for provider in providers
        if provider.strip()
    ):
        refused.append("fs.s3a.aws.credentials.provider")
    if refused:
        names = ", ".join(_spelling_in_force(settings, bucket, name) for name in refused)
        raise SetupError(
            f'sparktfrecord cannot honour {names}, which applies to the bucket "{bucket}". Use '
            "storage that does not need it, or set it to an empty value for that bucket."
        )


def s3_from_hadoop(settings: Settings, bucket: str) -> fs.FileSystem | None:
    """Return None if the settings say nothing, which leaves it to AWS's usual environment."""
    setting = partial(s3a_setting, settings, bucket)
    endpoint = setting("endpoint")
    options: dict[str, str | bool | None] = {
        "access_key": setting("access.key"),
        "secret_key": setting("secret.key"),
        "session_token": setting("session.token"),
        "region": setting("endpoint.region"),
        "endpoint_override": None if endpoint == _AWS_ENDPOINT else endpoint,
    }
    if (setting("aws.credentials.provider") or "").endswith("AnonymousAWSCredentialsProvider"):
        options.update(anonymous=True, access_key=None, secret_key=None, session_token=None)
    if _REDACTED in options.values():
        raise SetupError(
            f'Spark hides the keys that its session has for the bucket "{bucket}". Give keys in '
            'the URI, as "s3://key:secret@bucket/path".'
        )
    if not any(options.values()):
        return None
    if options["endpoint_override"]:
        options["region"] = options["region"] or _DEFAULT_REGION
        uses_tls = (setting("connection.ssl.enabled") or "true").lower() == "true"
        options["scheme"] = "https" if uses_tls else "http"
    elif not options["region"]:
        options["region"] = fs.resolve_s3_region(bucket)
    return fs.S3FileSystem(**options)
