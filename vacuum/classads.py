"""Quoting that keeps text as it is, in ClassAds and in HTCondor's macro language."""

import re


def string_expression(text: str) -> str:
    """Quote one line of text so that it survives both ClassAd syntaxes and the schedd's `$$()` expansion.

    The old syntax, which the job queue uses, escapes only quotes, and the new one backslashes too. So a
    backslash is never written as such. The schedd expands `$$(` even inside strings, so that is split.
    """
    pieces = [piece for piece in re.split(r"(\\)|(?<=\$)(?=\$)", text) if piece]
    terms = [_BACKSLASH if piece == "\\" else '"' + piece.replace('"', '\\"') + '"' for piece in pieces]
    match terms:
        case []:
            return '""'
        case [only]:
            return only
        case _:
            return f"strcat({', '.join(terms)})"


def without_macros(text: str) -> str:
    """For a submit description or a config file, where `$(NAME)` would be expanded."""
    return text.replace("$", "$(DOLLAR)")


# One backslash and a second in the old syntax, or an escaped one in the new: the first character either way.
_BACKSLASH = r'substr("\\ ", 0, 1)'
