"""Identities, policies and encryption, as a Spark session's settings give them."""

import json
import os
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, urlencode

import botocore.session
import pytest

import sparktfrecord as stf
import store_servers
from oracle import column, run_python
from proxy import proxy_to
from servers import connect_server
from sparktfrecord.errors import PathError
from sparktfrecord.files.uris import Resolver

ASSUMED_ROLE = "org.apache.hadoop.fs.s3a.auth.AssumedRoleCredentialProvider"


def only_under(prefix):
    actions = ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
    return [
        {"Action": actions, "Resource": [f"arn:aws:s3:::bucket/{prefix}/*"]},
        {
            "Action": ["s3:ListBucket"],
            "Resource": ["arn:aws:s3:::bucket"],
            "Condition": {"StringLike": {"s3:prefix": [f"{prefix}/*"]}},
        },
    ]


def client(server, service="s3", keys=store_servers.S3_KEYS):
    return botocore.session.get_session().create_client(
        service,
        endpoint_url=f"http://127.0.0.1:{server.port}",
        aws_access_key_id=keys[0],
        aws_secret_access_key=keys[1],
    )


def keys_under(server, prefix):
    found = client(server).list_objects_v2(Bucket="bucket", Prefix=prefix)
    return [one["Key"] for one in found.get("Contents", ())]


def with_keys(server, keys):
    names = ("fs.s3a.access.key", "fs.s3a.secret.key", "fs.s3a.session.token")
    return server.settings | dict(zip(names, keys, strict=False))


def round_trip(spark, path):
    """One shard is sent in parts, and the other at once."""
    table = spark.range(0, 2, 1, 2).selectExpr("id", "repeat('x', int(id * 9e6)) AS text")
    for _ in range(2):
        stf.spark_write_tfrecord(table, path, mode="overwrite")
    assert stf.spark_read_tfrecord(spark, path).groupBy().sum("id").first()[0] == 1


def test_wrong_keys_are_refused_and_not_shown(s3, session_with):
    spark = session_with(with_keys(s3, ("owner", "wrong-secret")))
    with pytest.raises(PathError, match="SignatureDoesNotMatch") as caught:
        stf.spark_write_tfrecord(spark.range(1), s3.new_path())
    assert "wrong-secret" not in str(caught.value)


@pytest.mark.parametrize("below", ["", "/a/b"])
def test_credentials_limited_to_a_prefix_can_write(below, s3, session_with, use, tmp_path):
    prefix = f"teams/{tmp_path.name}"
    keys = store_servers.minio_user(s3, tmp_path, only_under(prefix))
    round_trip(spark := session_with(with_keys(s3, keys)), f"s3a://bucket/{prefix}{below}")
    with pytest.raises(PathError, match="s3a://bucket/teams/other: S3 answered AccessDenied"):
        stf.spark_write_tfrecord(spark.range(1), "s3a://bucket/teams/other")
    use(s3)
    file = f"s3://{':'.join(keys)}@bucket/{prefix}/one.tfrecord"
    stf.write_tfrecord({"x": [1]}, file)
    assert column(file) == [1]
    assert not [key for key in keys_under(s3, "teams") if key.endswith("/")]


@pytest.mark.parametrize(
    ("settings", "algorithm"),
    [
        ({"fs.s3a.bucket.bucket.server-side-encryption-algorithm": "AES256"}, "AES256"),
        (
            {
                "fs.s3a.encryption.algorithm": "SSE-KMS",
                "fs.s3a.encryption.key": store_servers.KMS_KEY,
            },
            "aws:kms",
        ),
    ],
)
def test_every_object_is_encrypted(settings, algorithm, s3, session_with):
    with proxy_to(s3.port) as proxy:
        round_trip(session_with(s3.at(proxy.port).settings | settings), path := s3.new_path())
    asked = {one.headers.get("x-amz-server-side-encryption") for one in creations(proxy)}
    assert asked == {algorithm}
    keys = keys_under(s3, path.rpartition("/")[2])
    stored = [client(s3).head_object(Bucket="bucket", Key=key) for key in keys]
    assert {one["ServerSideEncryption"] for one in stored} == {algorithm}
    if algorithm == "aws:kms":
        assert all(one["SSEKMSKeyId"].endswith(store_servers.KMS_KEY) for one in stored)


def creations(proxy):
    found = [
        one
        for one in proxy.requests
        if (one.method == "PUT" and "partNumber" not in one.path) or one.path.endswith("?uploads")
    ]
    assert {"PUT", "POST"} == {one.method for one in found}
    return found


def test_the_acl_and_the_payer_are_in_the_signed_requests(s3, session_with):
    """MinIO checks the signatures over these headers, but has neither ACLs nor bills."""
    settings = {
        "fs.s3a.acl.default": "BucketOwnerFullControl",
        "fs.s3a.requester.pays.enabled": "true",
    }
    with proxy_to(s3.port) as proxy:
        round_trip(session_with(s3.at(proxy.port).settings | settings), s3.new_path())
    assert {one.headers.get("x-amz-acl") for one in creations(proxy)} == {
        "bucket-owner-full-control"
    }
    assert all("x-amz-request-payer" in one.headers["authorization"] for one in proxy.requests)


def test_a_session_token_and_an_assumed_role(s3, session_with, tmp_path):
    keys = store_servers.minio_user(s3, tmp_path, only_under("roles"))
    policy = store_servers.s3_policy(only_under("roles/narrow"))
    role = "arn:aws:iam::123456789012:role/writer"
    given = client(s3, "sts", keys).assume_role(RoleArn=role, RoleSessionName="me", Policy=policy)
    temporary = [
        given["Credentials"][one] for one in ("AccessKeyId", "SecretAccessKey", "SessionToken")
    ]
    assuming = with_keys(s3, keys) | {
        "fs.s3a.aws.credentials.provider": ASSUMED_ROLE,
        "fs.s3a.assumed.role.arn": role,
        "fs.s3a.assumed.role.policy": policy,
        "fs.s3a.assumed.role.sts.endpoint": f"http://127.0.0.1:{s3.port}",
    }
    for settings in (with_keys(s3, temporary), assuming):
        round_trip(spark := session_with(settings), "s3a://bucket/roles/narrow")
        with pytest.raises(PathError, match="AccessDenied"):
            stf.spark_write_tfrecord(spark.range(1), "s3a://bucket/roles/wide")


def test_through_connect_the_client_signs_and_the_servers_files_are_obeyed(s3, use, tmp_path):
    """The server hides its keys, and does not list what its core-site.xml says."""
    (tmp_path / "core-site.xml").write_text(
        "<configuration><property><name>fs.s3a.encryption.algorithm</name>"
        "<value>AES256</value></property></configuration>"
    )
    source = """
        import sys
        import sparktfrecord as stf
        from pyspark.sql import SparkSession

        spark = SparkSession.builder.remote(f"sc://127.0.0.1:{sys.argv[1]}").getOrCreate()
        stf.spark_write_tfrecord(spark.range(10), sys.argv[2])
        print(stf.spark_read_tfrecord(spark, sys.argv[2]).groupBy().sum().first()[0])
    """
    settings = {f"spark.hadoop.{name}": value for name, value in s3.settings.items()}
    with connect_server(
        tmp_path, os.environ | {"HADOOP_CONF_DIR": str(tmp_path)}, settings
    ) as port:
        use(s3)
        done = run_python(source, port, path := s3.new_path(), timeout=150)
    assert done.stdout.split() == ["45"]
    keys = keys_under(s3, path.rpartition("/")[2])
    stored = [client(s3).head_object(Bucket="bucket", Key=key) for key in keys]
    assert {one.get("ServerSideEncryption") for one in stored} == {"AES256"}


@pytest.mark.parametrize("scheme", ["wasb", "az"])
def test_azures_other_schemes_name_the_same_blobs(scheme, azure, use):
    use(azure)
    stf.write_tfrecord({"x": [1]}, path := azure.new_path())
    root = {"wasb": "wasb://container@account.blob.core.windows.net", "az": "az://container"}
    assert column(path.replace(azure.root, root[scheme])) == [1]


def test_azure_takes_a_shared_access_signature_and_hides_it(azure, session_with):
    def token(permissions):
        expiry, version = "2099-01-01T00:00:00Z", "2020-12-06"
        lines = [permissions, "", expiry, "/blob/account/container", "", "", "", version, "c"]
        signature = store_servers.azure_signature([*lines, *[""] * 7])
        return urlencode(
            {"sp": permissions, "se": expiry, "sv": version, "sr": "c", "sig": signature}
        )

    settings = azure.settings | {"fs.azure.account.auth.type": "SAS"}
    spark = session_with(settings | {"fs.azure.sas.fixed.token": token("racwdl")})
    round_trip(spark, azure.new_path())
    spark.conf.set("fs.azure.sas.fixed.token", token("rl"))
    with pytest.raises(PathError, match="AuthorizationPermissionMismatch") as caught:
        stf.spark_write_tfrecord(spark.range(1), azure.new_path())
    assert "sig=" not in str(caught.value)


@pytest.fixture
def sign_in(tmp_path, monkeypatch):
    """Stands in, over TLS, for a cloud's sign-in service, and notes the requests that it gets."""
    key, certificate, requests = tmp_path / "key.pem", tmp_path / "certificate.pem", []
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
    # Whatever else a client may think of asking goes nowhere.
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:9")
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            requests.append((self.path, parse_qs(body), self.headers["Authorization"]))
            urls = ("issuer", "authorization_endpoint", "token_endpoint")
            reply = dict.fromkeys(urls, f"https://{host}/tenant/v2.0")
            reply |= {"access_token": "granted", "expires_in": 3600, "token_type": "Bearer"}
            self.send_response_only(201 if self.command == "PUT" else 200)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        do_GET = do_POST = do_PUT = answer

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield SimpleNamespace(host=host, requests=requests, key=key.read_text())
        server.shutdown()


def test_azure_signs_in_as_the_service_principal_whatever_the_environment_has(azure, use, sign_in):
    use(azure)
    settings = {
        "fs.azure.abfs.endpoint": sign_in.host,
        "fs.azure.account.auth.type": "OAuth",
        "fs.azure.account.oauth.provider.type": "a.b.ClientCredsTokenProvider",
        "fs.azure.account.oauth2.client.id": "app",
        "fs.azure.account.oauth2.client.secret": "app-secret",
        "fs.azure.account.oauth2.client.endpoint": f"https://{sign_in.host}/tenant/oauth2/token",
    }
    Resolver(settings).one(f"{azure.root}/x").write_bytes(b"")
    *_, asked, written = sign_in.requests
    assert (asked[0].split("/")[1], asked[1]["client_secret"]) == ("tenant", ["app-secret"])
    assert written == ("/account/container/x", {}, "Bearer granted")


def test_google_cloud_signs_in_with_the_key_file_and_names_who_pays(gcs, sign_in, tmp_path):
    account = {"client_email": "job@example.com", "private_key": sign_in.key}
    (tmp_path / "key.json").write_text(
        json.dumps(account | {"token_uri": f"https://{sign_in.host}"})
    )
    with proxy_to(gcs.port) as proxy:
        settings = gcs.at(proxy.port).settings | {
            "fs.gs.auth.type": "SERVICE_ACCOUNT_JSON_KEYFILE",
            "google.cloud.auth.service.account.json.keyfile": str(tmp_path / "key.json"),
            "fs.gs.requester.pays.mode": "ENABLED",
            "fs.gs.project.id": "payer",
        }
        (location := Resolver(settings).one(gcs.new_path())).write_bytes(b"x")
        assert location.read_bytes() == b"x"
    assert "assertion" in sign_in.requests[0][1]
    assert {one.headers["authorization"] for one in proxy.requests} == {"Bearer granted"}
    assert {"userProject=payer" in one.path for one in proxy.requests if "/o" in one.path} == {True}
