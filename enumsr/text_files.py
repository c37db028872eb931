"""Bytes as text, for tables and grammars alike."""

from bs4.dammit import UnicodeDammit


def decode(content: bytes) -> str:
    """As a byte-order mark says; or else UTF-8; or else what Western Windows saves."""
    if not content:  # which it would warn about
        return ""
    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
