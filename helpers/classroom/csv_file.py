"""A CSV file of which a few cells are changed, and every other byte is kept."""

import re
from dataclasses import dataclass

from bs4 import UnicodeDammit

ENCODINGS = ["utf-8", "cp1252", "latin-1"]


@dataclass
class Field:
    raw: str
    ending: str

    @property
    def value(self) -> str:
        text = self.raw.strip()
        return (text[1:-1].replace('""', '"') if re.fullmatch(r'".*"', text, re.DOTALL) else text).strip()


class Sheet:
    """The csv module would requote the cells that it was not asked to change."""

    def __init__(self, content: bytes, delimiter: str) -> None:
        self.delimiter = delimiter
        decoded = UnicodeDammit(content, user_encodings=ENCODINGS)
        self._encoding, text = decoded.original_encoding or "utf-8", decoded.unicode_markup or ""
        self._byte_order_mark = content.removesuffix(decoded.markup)
        field = rf'( *"(?:[^"]|"")*+" *|[^{delimiter}\r\n]*)({delimiter}|\r\n|\n|\r|\Z)'
        self.rows: list[list[Field]] = [[]]
        for raw, ending in re.findall(field, text):
            self.rows[-1].append(Field(raw, ending))
            if ending != delimiter:
                self.rows.append([])

    def get(self, row: int, column: int) -> str:
        return self.rows[row][column].value if column < len(self.rows[row]) else ""

    def put(self, row: int, column: int, value: str) -> None:
        fields = self.rows[row]
        while len(fields) <= column:
            fields.append(Field("", fields[-1].ending))
            fields[-2].ending = self.delimiter
        quoted = self.delimiter in value or fields[column].raw.startswith('"')
        fields[column].raw = f'"{value}"' if quoted else value

    def content(self) -> bytes:
        text = "".join(field.raw + field.ending for row in self.rows for field in row)
        return self._byte_order_mark + text.encode(self._encoding)
