"""Taking a URI apart as Hadoop does."""

import os
import re
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from sparktfrecord.errors import PathError

# People paste keys with a "/" unescaped, which would end the host. Digits there are a port.
_CREDENTIALS = re.compile(r"(?<=://)[^/@:]*:(?!\d+/)[^@]*@")
# Any other "?" belongs to a glob.
_SETTINGS_QUERY = re.compile(r"\?\w+=.*", re.DOTALL)


class Uri(NamedTuple):
    scheme: str
    host: str
    path: str
    credentials: str = ""
    query: str = ""

    @property
    def user_and_password(self) -> tuple[str, str]:
        user, _, password = self.credentials.removesuffix("@").partition(":")
        return unquote(user), unquote(password)

    def options(self, *known: str) -> dict[str, str]:
        """Return the settings after the "?". Their values may be secret, so no error has them."""
        given = dict(parse_qsl(self.query[1:], keep_blank_values=True))
        if unknown := [name for name in given if name not in known]:
            remedy = f"Use {', '.join(known)}" if known else "Remove it"
            raise PathError(
                f'Cannot open {self.scheme}://{self.host}{self.path}: "{unknown[0]}" is not a '
                f"setting that its URI can have. {remedy}."
            )
        return given


def parse_uri(text: str) -> Uri:
    """As in Hadoop, a colon before the first slash ends a scheme, and "%" and "#" are plain."""
    if ":" not in text.partition("/")[0] or os.path.splitdrive(text)[0]:
        return Uri("", "", text)
    credentials = _CREDENTIALS.match(text, text.index(":") + len("://"))
    bare = text.replace(credentials[0], "", 1) if credentials else text
    parts = urlsplit(quote(bare, ":/+", errors="surrogateescape"))
    host, path = (unquote(part, errors="surrogateescape") for part in (parts.netloc, parts.path))
    if not parts.scheme and not bare.partition("/")[0].endswith(":"):
        return Uri("", "", text)
    if not parts.scheme or not (host or path.startswith("/")):
        raise PathError(
            f'"{bare}" is not a URI, but it starts like one. Write a URI as "scheme://host/path", '
            'and a local name that has a colon with "./" before it.'
        )
    query = None if parts.scheme == "file" else _SETTINGS_QUERY.search(host + path)
    if query:
        host, path = host[: query.start()], path[: max(0, query.start() - len(host))]
    return Uri(
        parts.scheme, host, path, credentials[0] if credentials else "", query[0] if query else ""
    )
