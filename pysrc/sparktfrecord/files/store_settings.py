"""From a URI and Hadoop's settings to a store on Azure, Google Cloud or HDFS."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from sparktfrecord.errors import PathError, SetupError
from sparktfrecord.files.hadoop import Scope, Settings
from sparktfrecord.files.stores.azure import Azure
from sparktfrecord.files.stores.gcs import Gcs
from sparktfrecord.files.stores.hdfs import Hdfs
from sparktfrecord.files.uri_parts import Uri

# A relative path on a Hadoop file system starts from this user's home.
USER_SETTING = "user.name"
HDFS_PATTERN = (
    r"fs\.defaultFS$|hadoop\.(security\.(authentication|key\.provider\.path)"
    r"|rpc\.protection)$|dfs\.(nameservices|ha\.namenodes\.|namenode\.(rpc-address|kerberos)"
    r"|client\.(failover|use\.datanode|block\.write)|data\.transfer\.protection|encrypt\.data)"
)

_AZURE_TLS = "fs.azure.always.use.https"
_AZURE_REFUSED = (
    "fs.azure.encryption.encoded.client-provided-key",
    "fs.azure.encryption.context.provider.type",
    "fs.azure.sas.token.provider.type",
    "fs.azure.enable.delegation.token",
    "fs.azure.secure.mode",
    "fs.azure.authorization",
)
_GCS_REFUSED = (
    "fs.gs.encryption.key",
    "fs.gs.auth.impersonation.service.account",
    "fs.gs.auth.access.token.provider",
    "fs.gs.auth.access.token.provider.impl",
    "fs.gs.auth.service.account.private.key",
    "fs.gs.auth.service.account.keyfile",
    "fs.gs.delegation.token.binding",
    "fs.gs.proxy.address",
)


def open_azure(uri: Uri, settings: Settings, for_writing: bool) -> Azure:
    container, _, host = uri.host.partition("@")
    account, _, domain = host.partition(".")
    if not container or not (host or uri.scheme == "az"):
        raise PathError(
            "The URI does not name a container and an account. Write it as "
            f'"{uri.scheme}://container@account.dfs.core.windows.net/path".'
        )

    def spellings(name: str) -> tuple[str, ...]:
        return f"{name}.{container}.{host}", f"{name}.{host}", name

    scope = Scope(settings if host else {}, f'the account "{account}"', spellings)
    scope.refuse(*_AZURE_REFUSED)
    store = Azure(container, account or None)
    if override := scope.get("fs.azure.abfs.endpoint"):
        is_secure = uri.scheme in ("abfss", "wasbs") or scope.is_on(_AZURE_TLS, default=True)
        store = replace(
            store, endpoint=f"{'https' if is_secure else 'http'}://{override}/{account}"
        )
    elif domain and not domain.endswith("core.windows.net"):
        store = replace(store, endpoint=f"https://{account}.{re.sub('^dfs[.]', 'blob.', domain)}")
    if "sig=" in uri.query:
        return replace(store, signature=uri.query[1:])
    uri.options()
    kind = (scope.get("fs.azure.account.auth.type") or "SharedKey").lower()
    if kind == "sas":
        return replace(store, signature=scope.require("fs.azure.sas.fixed.token"))
    if kind == "oauth":
        name, arguments = _azure_identity(scope)
        return replace(store, identity=(name, tuple(one for one in arguments.items() if one[1])))
    if kind != "sharedkey":
        raise scope.refusal("fs.azure.account.auth.type")
    if "Simple" not in (scope.get("fs.azure.account.keyprovider") or "Simple"):
        raise scope.refusal("fs.azure.account.keyprovider")
    if signature := scope.get("fs.azure.sas"):
        return replace(store, signature=signature)
    if (key := scope.get("fs.azure.account.key")) is None:
        scope.refuse_credential_store()
    return replace(store, account_key=key)


def _azure_identity(scope: Scope) -> tuple[str, dict[str, Any]]:
    def setting(name: str) -> str | None:
        return scope.get(f"fs.azure.account.oauth2.{name}")

    provider = scope.require("fs.azure.account.oauth.provider.type").rpartition(".")[2]
    if provider == "ClientCredsTokenProvider":
        endpoint = urlsplit(scope.require("fs.azure.account.oauth2.client.endpoint"))
        return "ClientSecretCredential", {
            "client_id": scope.require("fs.azure.account.oauth2.client.id"),
            "client_secret": scope.require("fs.azure.account.oauth2.client.secret"),
            "authority": endpoint.netloc,
            "tenant_id": endpoint.path.strip("/").partition("/")[0],
            # As in Hadoop, no other host is asked about this one.
            "disable_instance_discovery": True,
        }
    if provider == "MsiTokenProvider":
        scope.refuse("fs.azure.account.oauth2.msi.endpoint")
        return "ManagedIdentityCredential", {"client_id": setting("client.id")}
    if provider == "WorkloadIdentityTokenProvider":
        return "WorkloadIdentityCredential", {
            "client_id": setting("client.id"),
            "tenant_id": setting("msi.tenant"),
            "authority": setting("msi.authority"),
            "token_file_path": setting("token.file"),
        }
    raise scope.refusal("fs.azure.account.oauth.provider.type")


def open_gcs(uri: Uri, settings: Settings, for_writing: bool) -> Gcs:
    def spellings(name: str) -> tuple[str, str]:
        return name, name.replace("fs.gs.auth.", "google.cloud.auth.")

    scope = Scope(settings, f'the bucket "{uri.host}"', spellings)
    scope.refuse(*_GCS_REFUSED)
    given = uri.options("scheme", "endpoint_override")
    endpoint = (scope.get("fs.gs.storage.root.url") or "").rstrip("/")
    if "endpoint_override" in given:
        endpoint = f"{given.get('scheme', 'https')}://{given['endpoint_override']}"
    key_setting = "fs.gs.auth.service.account.json.keyfile"
    kind = (scope.get("fs.gs.auth.type") or "").upper()
    if uri.credentials and uri.user_and_password[0] != "anonymous":
        raise PathError('A gs URI can name only the user "anonymous". Leave the credentials out.')
    if uri.credentials or (not kind and scope.is_on("fs.gs.auth.null.enable")):
        kind = "UNAUTHENTICATED"
    service_account = None
    if kind == "SERVICE_ACCOUNT_JSON_KEYFILE" or (not kind and scope.get(key_setting)):
        try:
            service_account = Path(scope.require(key_setting)).read_text()
        except OSError as error:
            raise SetupError(
                f"Cannot read {error.filename}, which {key_setting} names: {error.strerror}. "
                "Put the key file there on this machine too."
            ) from None
    elif kind not in ("", "APPLICATION_DEFAULT", "COMPUTE_ENGINE", "UNAUTHENTICATED"):
        raise scope.refusal("fs.gs.auth.type")
    return Gcs(
        uri.host,
        endpoint or None,
        is_anonymous=kind == "UNAUTHENTICATED",
        uses_machine_identity=kind == "COMPUTE_ENGINE",
        service_account=service_account,
        paying_project=_paying_project(scope, uri.host),
    )


def _paying_project(scope: Scope, bucket: str) -> str | None:
    mode = (scope.get("fs.gs.requester.pays.mode") or "DISABLED").upper()
    listed = (scope.get("fs.gs.requester.pays.buckets") or "").replace(" ", "").split(",")
    if mode == "DISABLED" or (mode == "CUSTOM" and bucket not in listed):
        return None
    if mode not in ("ENABLED", "CUSTOM"):
        raise scope.refusal("fs.gs.requester.pays.mode")
    return scope.get("fs.gs.requester.pays.project.id") or scope.require("fs.gs.project.id")


def open_hdfs(uri: Uri, settings: Settings, for_writing: bool) -> Hdfs:
    uri.options()
    scope = Scope(settings, f"{uri.scheme}://{uri.host}")
    umask, copies = scope.get("fs.permissions.umask-mode") or "022", scope.get("dfs.replication")
    if not re.fullmatch("[0-7]{1,4}", umask):
        raise scope.refusal("fs.permissions.umask-mode")
    return Hdfs(
        f"{uri.scheme}://{uri.host}" if uri.host else None,
        tuple(sorted(one for one in settings.items() if one[1] and re.match(HDFS_PATTERN, one[0]))),
        settings.get(USER_SETTING),
        int(umask, 8),
        int(copies) if copies and copies.isdecimal() else None,
    )
