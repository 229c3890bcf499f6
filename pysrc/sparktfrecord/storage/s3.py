"""Hadoop's S3A settings as a pyarrow file system."""

from collections.abc import Callable

from pyarrow import fs

# Looks up a Hadoop setting by name.
Settings = Callable[[str], str | None]

_AWS_ENDPOINT = "s3.amazonaws.com"
_DEFAULT_REGION = "us-east-1"


def s3_from_hadoop(settings: Settings, bucket: str) -> fs.FileSystem | None:
    """Return None if the settings say nothing, which leaves it to AWS's usual environment."""

    def setting(name: str) -> str | None:
        return settings(f"fs.s3a.bucket.{bucket}.{name}") or settings(f"fs.s3a.{name}") or None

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
    if not any(options.values()):
        return None
    if options["endpoint_override"]:
        options["region"] = options["region"] or _DEFAULT_REGION
        uses_tls = (setting("connection.ssl.enabled") or "true").lower() == "true"
        options["scheme"] = "https" if uses_tls else "http"
    elif not options["region"]:
        options["region"] = fs.resolve_s3_region(bucket)
    return fs.S3FileSystem(**options)
