"""Spark's DDL for types, such as "id BIGINT, tokens ARRAY<INT>", read with no Spark."""

import re

import pyarrow as pa

from sparktfrecord.errors import ArgumentError, LimitError
from sparktfrecord.limits import MAX_NESTING
from sparktfrecord.schema.types import NAMED_TYPES, decimal, factor

_TOKEN = re.compile(r"`(?:[^`]|``)*`|'(?:[^'\\]|\\.)*'|[\w./]+|\S")
# Ours and Spark's names, then R's.
_SCALARS = NAMED_TYPES | {
    "void": pa.null(),
    "bool": pa.bool_(),
    "tinyint": pa.int8(),
    "byte": pa.int8(),
    "smallint": pa.int16(),
    "short": pa.int16(),
    "int": pa.int32(),
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "long": pa.int64(),
    "real": pa.float32(),
    "float32": pa.float32(),
    "float64": pa.float64(),
    "timestamp": pa.timestamp("us", "UTC"),
    "timestamp_ltz": pa.timestamp("us", "UTC"),
    "timestamp_ntz": pa.timestamp("us"),
    "logical": pa.bool_(),
    "integer64": pa.int64(),
    "numeric": pa.float64(),
    "character": pa.string(),
    "raw": pa.binary(),
    "factor": factor(),
    "posixct": pa.timestamp("us", "UTC"),
}


def parse_schema(text: str) -> pa.Schema:
    parser = _Parser(text)
    is_struct = [token.lower() for token in parser.peek(2)] == ["struct", "<"]
    fields = list(parser.data_type(0)) if is_struct else parser.fields(0)
    parser.expect("")
    return pa.schema(fields)


def parse_type(text: str) -> pa.DataType:
    parser = _Parser(text)
    data_type = parser.data_type(0)
    parser.expect("")
    return data_type


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens: list[str] = _TOKEN.findall(text)
        self._position = 0

    def peek(self, count: int = 1) -> list[str]:
        return self._tokens[self._position : self._position + count] or [""]

    def take(self) -> str:
        token = self.peek()[0]
        self._position += 1
        return token

    def accept(self, word: str) -> bool:
        is_next = self.peek()[0].lower() == word
        self._position += is_next
        return is_next

    def expect(self, word: str) -> None:
        if not self.accept(word):
            raise self._error(f'"{word}"' if word else "a comma or the end", self.peek()[0])

    def fields(self, nesting: int) -> list[pa.Field]:
        fields: list[pa.Field] = []
        while not fields or self.accept(","):
            name = self.take()
            if not re.match(r"[\w.]|`.*`", name, re.DOTALL):
                raise self._error("a column name", name)
            self.accept(":")
            name = name[1:-1].replace("``", "`") if name.startswith("`") else name
            fields.append(pa.field(name, self.data_type(nesting)))
            if self.accept("not"):
                self.expect("null")
            if self.accept("comment"):
                self.take()
        return fields

    def data_type(self, nesting: int) -> pa.DataType:
        if nesting > MAX_NESTING:
            raise LimitError(f"`schema` nests deeper than {MAX_NESTING} levels.")
        word = self.take()
        name = word.lower()
        if name in ("array", "map", "struct"):
            self.expect("<")
            data_type = self._nested(name, nesting + 1)
            self.expect(">")
            return data_type
        sizes = self._sizes()
        if name in ("decimal", "dec") or (name == "numeric" and sizes):
            precision, scale = [*(sizes or [10]), 0][:2]
            if not 1 <= precision <= 76:
                raise self._error("a precision from 1 to 76", str(precision))
            return decimal(precision, scale)
        if self.accept("collate"):
            self.take()
        if name in ("char", "varchar"):
            return pa.string()
        if name not in _SCALARS:
            raise self._error("a type such as long, float, string, binary or array<float>", word)
        return _SCALARS[name]

    def _nested(self, name: str, nesting: int) -> pa.DataType:
        if name == "struct":
            return pa.struct(self.fields(nesting))
        first = self.data_type(nesting)
        if name == "array":
            return pa.list_(first)
        self.expect(",")
        return pa.map_(first, self.data_type(nesting))

    def _sizes(self) -> list[int]:
        sizes: list[int] = []
        if self.accept("("):
            while not sizes or self.accept(","):
                if not (size := self.take()).isdecimal():
                    raise self._error("a number", size)
                sizes.append(int(size))
            self.expect(")")
        return sizes

    def _error(self, wanted: str, found: str) -> ArgumentError:
        shown = self._text if len(self._text) < 80 else f"{self._text[:77]}..."
        found = f'"{found}"' if found else "the end"
        return ArgumentError(f'Cannot read the schema "{shown}": expected {wanted}, found {found}.')
