"""Reverses the escaping that exporters apply to a post's text."""

import ast
import re
from contextlib import suppress
from html.parser import HTMLParser

_R_CODE_POINT = re.compile(r"<U\+((?:000[0-9A-F]|0010)[0-9A-F]{4}|(?!D[89A-F])[0-9A-F]{4})>")
_BYTES_LITERAL = re.compile(r"""b(['"]).*\1""")
#: `HTMLParser` raises an `AssertionError` at these.
_UNKNOWN_SECTION = re.compile(r"<!\[(?!CDATA\[|if |endif\])")


def undo_entities(text: str) -> str:
    """Undo the three escapes that X makes. `html.unescape` would also turn a link's `&copy=1` into a sign."""
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&") if "&" in text else text


def undo_x_table(text: str) -> str:
    r"""Undo X's entities, and what R on Windows and Python's `str(bytes)` add when a script saves a table.

    >>> undo_x_table("Tea &amp; cake <U+0001F370>"), undo_x_table(r"b'caf\xc3\xa9'")
    ('Tea & cake 🍰', 'café')
    """
    if text[:1] == "b" and _BYTES_LITERAL.fullmatch(text):
        with suppress(ValueError, SyntaxError, AttributeError, TypeError):
            text = ast.literal_eval(text).decode()
    if "<" in text:
        text = _R_CODE_POINT.sub(lambda match: chr(int(match[1], 16)), text)
    return undo_entities(text.replace("&quot;", '"').replace("&#39;", "'")) if "&" in text else text


def undo_twarc_csv(text: str) -> str:
    """twarc-csv writes each line break as a backslash and an `n`, and leaves other backslashes alone."""
    return undo_entities(text.replace("\\n", "\n"))


def convert_html_to_text(html: str) -> str:
    r"""
    >>> convert_html_to_text('<p>Tea &amp; <a href="/tags/cake">#<span>cake</span></a></p><p>at<br>four</p>')
    'Tea & #cake\n\nat\nfour'
    """
    parser = _TextExtractor()
    parser.feed(_UNKNOWN_SECTION.sub("&lt;![", html))
    parser.close()
    return "".join(parser.parts).strip()


class _TextExtractor(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in ("br", "li"):
            self.parts.append("\n")

    def handle_endtag(self, tag: str) -> None:
        if tag in ("p", "div", "blockquote", "pre", "ul", "ol", "h1", "h2", "h3"):
            self.parts.append("\n\n")

    def handle_data(self, data: str) -> None:
        self.parts.append(data)
