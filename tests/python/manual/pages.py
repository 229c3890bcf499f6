"""The code blocks of a Markdown page, as one script for each language.

Comments, which readers do not see, stand on the line before a block or after it:

    <!-- not run: REASON -->    before: the block is left out
    <!-- needs: MODULE -->      before: the block is left out where that module is missing
    <!-- file: NAME -->         before: the block is saved under that name, and not run
    <!-- check: CONDITION -->   after: this must be true, in the block's language

Shell blocks are part of the Python script. A `text` block shows what the block before it prints.
"""

import importlib.util
import re
from dataclasses import dataclass

_BLOCK = re.compile(
    r"^(?:<!-- (not run|needs|file): ([^\n]+) -->\n+)?"
    r"```(\w*)\n(.*?)^```\n"
    r"(?:\n*<!-- check: ([^\n]+) -->\n)?",
    re.MULTILINE | re.DOTALL,
)
_SCRIPT_OF = {"python": "python", "sh": "python", "r": "r"}


@dataclass
class Block:
    language: str
    code: str
    marks: dict[str, str]
    check: str
    prints: str = ""

    @property
    def lacks(self):
        module = self.marks.get("needs")
        return module if module and not importlib.util.find_spec(module) else None

    @property
    def script(self):
        code = self.code
        if name := self.marks.get("file"):
            code = f"__import__('pathlib').Path({name!r}).write_text({code!r})\n"
        elif self.language == "sh":
            code = f"__import__('subprocess').run(['bash', '-ec', {code!r}], check=True)\n"
        if self.check:
            code += f"stopifnot({self.check})" if self.language == "r" else f"assert {self.check}"
        return code + "\n"


def blocks_to_run(text, language):
    found = []
    for mark, value, kind, code, check in _BLOCK.findall(text):
        if kind == "text" and found:
            found[-1].prints = code
        else:
            found.append(Block(kind, code, {mark: value}, check))
    return [
        block
        for block in found
        if _SCRIPT_OF.get(block.language) == language and "not run" not in block.marks
    ]
