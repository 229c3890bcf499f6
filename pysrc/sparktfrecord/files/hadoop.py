"""Reading Hadoop's settings as its connectors do, and refusing those that we cannot honour."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementInclude, ElementTree

from sparktfrecord.errors import SetupError

Settings = Mapping[str, str]

# What a Spark Connect server shows in the place of a secret.
REDACTED = "*********(redacted)"
_OFF = ("", "false", "disabled", "none")
_CREDENTIAL_STORE = "hadoop.security.credential.provider.path"


@dataclass(frozen=True)
class Scope:
    """The settings that apply to one bucket, account or cluster."""

    settings: Settings
    # Such as 'the bucket "b"'.
    subject: str
    # Gives the spellings of a name, the most particular first.
    spellings: Callable[[str], Iterable[str]] = lambda name: (name,)

    def in_force(self, *names: str) -> str:
        """Of a setting's names, newest first, return the spelling that decides its value."""
        ranked = zip(*map(self.spellings, names), strict=False)
        found = (one for rank in ranked for one in rank if self.settings.get(one) is not None)
        return next(found, names[0])

    def is_hidden(self, name: str) -> bool:
        return self.settings.get(self.in_force(name)) == REDACTED

    def get(self, *names: str) -> str | None:
        value = self.settings.get(name := self.in_force(*names), "").strip()
        if value == REDACTED:
            raise SetupError(
                f"The Spark Connect server hides {name}, which applies to {self.subject}. Set it "
                "to an empty value in this session, and give credentials in the environment."
            )
        return value or None

    def is_on(self, name: str, default: bool = False) -> bool:
        return self.is_hidden(name) or (self.get(name) or str(default)).lower() not in _OFF

    def require(self, name: str) -> str:
        if (value := self.get(name)) is None:
            raise SetupError(f"The session's settings for {self.subject} need {name} too. Set it.")
        return value

    def refuse(self, *names: str) -> None:
        """Going on without such a setting could expose data, or use the wrong identity."""
        if refused := [name for name in names if self.is_on(name)]:
            raise self.refusal(*refused)

    def refuse_credential_store(self) -> None:
        """For a caller that has found no keys: they may be in a store that only Java opens."""
        self.refuse(_CREDENTIAL_STORE)

    def refusal(self, *names: str) -> SetupError:
        return SetupError(
            f"sparktfrecord cannot honour {', '.join(map(self.in_force, names))}, which applies "
            f"to {self.subject}. Use storage that does not need it, or set it to an empty value."
        )


def core_site() -> dict[str, str]:
    """Return the settings of HADOOP_CONF_DIR, for a caller that has no session to ask."""
    folder = os.environ.get("HADOOP_CONF_DIR")
    if not folder or not (file := Path(folder, "core-site.xml")).is_file():
        return {}
    ElementInclude.include(root := ElementTree.parse(file).getroot(), base_url=str(file))
    return {
        one.findtext("name", "").strip(): one.findtext("value", "").strip()
        for one in root.iter("property")
    }
