"""Real object stores on loopback, from the programs that `tools/install-stores` installs."""

import base64
import contextlib
import json
import os
import shutil
import subprocess
import time
import urllib.request
import uuid
from dataclasses import dataclass, field
from email.utils import formatdate
from hashlib import sha256
from hmac import digest
from pathlib import Path

import pytest

from servers import loopback_server

PROGRAMS = Path(f"{os.environ.get('CONDA_PREFIX', '')}-stores", "bin")
S3_KEYS = ("owner", "owner-secret")
KMS_KEY = "table-key"
AZURE_ACCOUNT, AZURE_KEY = "account", base64.b64encode(b"azure-secret" * 4).decode()
AZURE_HOST = f"{AZURE_ACCOUNT}.dfs.core.windows.net"

_open_url = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


@dataclass
class Server:
    root: str
    # How Python finds it, and how a Spark session does.
    environment: dict[str, str] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    port: int = 0

    def new_path(self):
        return f"{self.root}/{uuid.uuid4().hex}"

    def at(self, port):
        """The same server, as reached through a proxy."""

        def moved(values):
            return {name: one.replace(f":{self.port}", f":{port}") for name, one in values.items()}

        return Server(self.root, moved(self.environment), moved(self.settings), port)


def _program(name):
    if not (PROGRAMS / name).exists():
        pytest.skip(f"{name} is not installed: run `tools/run tools/install-stores`")
    return str(PROGRAMS / name)


@contextlib.contextmanager
def minio(folder, *options):
    """S3 that checks signatures and policies, with the bucket "bucket"."""
    environment = os.environ | {
        "MINIO_ROOT_USER": S3_KEYS[0],
        "MINIO_ROOT_PASSWORD": S3_KEYS[1],
        "MINIO_KMS_SECRET_KEY": f"{KMS_KEY}:{base64.b64encode(bytes(32)).decode()}",
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
        "HOME": str(folder),
    }
    command = [_program("minio"), "server", *options, f"{folder}/data", "--address"]
    with loopback_server(lambda port: [*command, f"127.0.0.1:{port}"], env=environment) as port:
        server = Server(
            "s3a://bucket",
            {
                "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
                "AWS_ACCESS_KEY_ID": S3_KEYS[0],
                "AWS_SECRET_ACCESS_KEY": S3_KEYS[1],
            },
            {
                "fs.s3a.endpoint": f"127.0.0.1:{port}",
                "fs.s3a.connection.ssl.enabled": "false",
                "fs.s3a.path.style.access": "true",
                "fs.s3a.access.key": S3_KEYS[0],
                "fs.s3a.secret.key": S3_KEYS[1],
            },
            port,
        )
        _minio_command(server, folder, "ready", "here")
        _minio_command(server, folder, "mb", "here/bucket")
        yield server
    # MinIO keeps what was deleted for some minutes, which after the long tests is 20 GB.
    shutil.rmtree(folder / "data")


def minio_user(server, folder, statements):
    """Make a user whom only these policy statements allow anything, and return the keys."""
    name, secret = uuid.uuid4().hex[:12], uuid.uuid4().hex
    (policy := folder / f"{name}.json").write_text(s3_policy(statements))
    _minio_command(server, folder, "admin", "user", "add", "here", name, secret)
    _minio_command(server, folder, "admin", "policy", "create", "here", name, policy)
    _minio_command(server, folder, "admin", "policy", "attach", "here", name, "--user", name)
    return name, secret


def s3_policy(statements):
    allowed = [{"Effect": "Allow"} | one for one in statements]
    return json.dumps({"Version": "2012-10-17", "Statement": allowed})


def _minio_command(server, folder, *arguments):
    host = f"http://{':'.join(S3_KEYS)}@127.0.0.1:{server.port}"
    environment = {"MC_HOST_here": host, "HOME": str(folder), "MC_UPDATE": "off"}
    command = [_program("mc"), "--quiet", *arguments]
    subprocess.run(command, env=environment, check=True, capture_output=True, timeout=60)


@contextlib.contextmanager
def azurite(folder):
    """Azure Blob Storage that checks signatures, with the container "container"."""
    command = [_program("azurite-blob"), "--disableTelemetry", "--skipApiVersionCheck", "--silent"]
    command += ["--location", str(folder), "--blobHost", "127.0.0.1", "--blobPort"]
    environment = os.environ | {"AZURITE_ACCOUNTS": f"{AZURE_ACCOUNT}:{AZURE_KEY}"}
    with loopback_server(lambda port: [*command, str(port)], env=environment) as port:
        endpoint = f"http://127.0.0.1:{port}/{AZURE_ACCOUNT}"
        headers = {"x-ms-date": formatdate(time.time(), usegmt=True), "x-ms-version": "2023-11-03"}
        lines = ["PUT", *[""] * 11, *(f"{name}:{one}" for name, one in headers.items())]
        lines += [f"/{AZURE_ACCOUNT}/{AZURE_ACCOUNT}/container", "restype:container"]
        headers["Authorization"] = f"SharedKey {AZURE_ACCOUNT}:{azure_signature(lines)}"
        url = f"{endpoint}/container?restype=container"
        _open_url(urllib.request.Request(url, headers=headers, method="PUT"), timeout=30).close()
        yield Server(
            f"abfs://container@{AZURE_HOST}",
            {
                "AZURE_STORAGE_CONNECTION_STRING": (
                    f"AccountName={AZURE_ACCOUNT};AccountKey={AZURE_KEY};BlobEndpoint={endpoint}"
                )
            },
            {
                "fs.azure.abfs.endpoint": f"127.0.0.1:{port}",
                "fs.azure.always.use.https": "false",
                f"fs.azure.account.key.{AZURE_HOST}": AZURE_KEY,
            },
            port,
        )


def azure_signature(lines):
    signed = digest(base64.b64decode(AZURE_KEY), "\n".join(lines).encode(), sha256)
    return base64.b64encode(signed).decode()


@contextlib.contextmanager
def fake_gcs(folder):
    """Google Cloud Storage, which checks no credentials, with the bucket "bucket"."""
    command = [_program("fake-gcs-server"), "-scheme", "http", "-backend", "memory"]
    with loopback_server(lambda port: [*command, "-host", "127.0.0.1", "-port", str(port)]) as port:
        endpoint = f"http://127.0.0.1:{port}"
        _open_url(f"{endpoint}/storage/v1/b", b'{"name": "bucket"}', timeout=30).close()
        settings = {"fs.gs.storage.root.url": f"{endpoint}/", "fs.gs.auth.type": "UNAUTHENTICATED"}
        yield Server("gs://bucket", {"STORAGE_EMULATOR_HOST": endpoint}, settings, port)
