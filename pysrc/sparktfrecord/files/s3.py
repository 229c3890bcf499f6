"""S3's conditional upload, which pyarrow does not offer."""

import os
import ssl
from functools import lru_cache
from typing import Any

from pyarrow import fs

from sparktfrecord.errors import SetupError

_CONNECTION = ("access_key", "secret_key", "session_token", "region", "endpoint_override", "scheme")
_TAKEN = ("PreconditionFailed", "ConditionalRequestConflict")


def put_if_absent(filesystem: fs.S3FileSystem, path: str, content: bytes) -> bool:
    """Return False, having changed nothing, if the object exists or is being made."""
    (options,) = filesystem.__reduce__()[1]
    client = _client(
        options["anonymous"],
        frozenset(pair for pair in os.environ.items() if pair[0].startswith("AWS_")),
        *(options[name] or None for name in _CONNECTION),
    )
    from botocore.exceptions import BotoCoreError, ClientError

    bucket, _, key = path.partition("/")
    try:
        client.put_object(Bucket=bucket, Key=key, Body=content, IfNoneMatch="*")
    except (BotoCoreError, ClientError) as error:
        code = getattr(error, "response", {}).get("Error", {}).get("Code")
        if code in _TAKEN:
            return False
        if code != "NotImplemented":
            raise OSError(str(error)) from None
        with filesystem.open_output_stream(path, compression=None) as file:
            file.write(content)
    return True


@lru_cache(8)
def _client(
    is_anonymous: bool,
    environment: frozenset[tuple[str, str]],
    access_key: str | None,
    secret_key: str | None,
    session_token: str | None,
    region: str | None,
    endpoint: str | None,
    scheme: str,
) -> Any:
    """Connect as Arrow does. A change in `environment` makes a new client."""
    try:
        import botocore.config
        import botocore.session
    except ModuleNotFoundError:
        raise SetupError("Writing to S3 needs the Python module botocore. Install it.") from None
    config = botocore.config.Config(
        signature_version=botocore.UNSIGNED if is_anonymous else None,
        proxies={},
        # Many servers that are not AWS's refuse the newer checksums.
        request_checksum_calculation="when_required",
    )
    if endpoint and "://" not in endpoint:
        endpoint = f"{scheme}://{endpoint}"
    return botocore.session.get_session().create_client(
        "s3",
        region,
        endpoint_url=endpoint,
        verify=os.environ.get("AWS_CA_BUNDLE") or ssl.get_default_verify_paths().cafile,
        aws_access_key_id=access_key,
        aws_secret_access_key=secret_key,
        aws_session_token=session_token,
        config=config,
    )
