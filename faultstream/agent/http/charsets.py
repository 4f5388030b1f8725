"""Finds the charset of a text body as a client would, so that edited text can be written back in it."""

import codecs
import contextlib
import re

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_WIDE = ("utf-16", "utf-32")
_IN_HEADER = re.compile(r"""(?i);\s*charset=["']?([\w.:-]+)""")
_IN_MARKUP = re.compile(r"""(?i)<(?:\?xml[^>]*encoding|meta[^>]*charset)\s*=\s*["']?([\w.:-]+)""")
_MARKUP_BYTES = 1024
"""How far into an HTML page a browser looks for its charset."""


class Text:
    r"""The text in a body. A body whose charset is unknown is read as Latin-1, which keeps every byte.

    >>> text = Text(b"\xa4 5", "text/csv; charset=iso-8859-15")
    >>> text.value, text.encode("€ 6")
    ('€ 5', b'\xa4 6')
    """

    def __init__(self, body: bytes, content_type: str) -> None:
        self._mark = next((mark for mark in _MARKS if body.startswith(mark)), b"")
        body = body.removeprefix(self._mark)
        for charset in (_MARKS.get(self._mark), _declared(body, content_type), "utf-8", "latin-1"):
            with contextlib.suppress(LookupError, ValueError):
                if charset:
                    self.value, self._charset = body.decode(charset), charset
                    break

    def encode(self, value: str) -> bytes:
        return self._mark + value.encode(self._charset, errors="backslashreplace")


def _declared(body: bytes, content_type: str) -> str | None:
    if declared := _IN_HEADER.search(content_type):
        charset = declared[1].lower()
        return f"{charset}-le" if charset in _WIDE else charset  # Python's own would write a byte order mark.
    declared = _IN_MARKUP.search(body[:_MARKUP_BYTES].decode("latin-1"))
    # A declaration that could be read as ASCII is wrong if it names a wide charset.
    return declared[1] if declared and not declared[1].lower().startswith(_WIDE) else None
