"""Users' names and labels as identifiers and literals, so that text can never become code."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np

LONGEST_NAME = 40


def identifiers(names: Iterable[str], fallback: str, taken: Iterable[str] = ()) -> list[str]:
    """Return distinct ASCII words that resemble the names."""
    used, result = set(taken), []
    for position, name in enumerate(names):
        plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        stem = word = "_".join(re.findall("[A-Za-z0-9]+", plain[:LONGEST_NAME])) or fallback
        while word in used:
            word, position = f"{stem}_{position}", position + 1
        used.add(word)
        result.append(word)
    return result


def c_string(text: object) -> str:
    """Return a UTF-8 literal that is also safe inside a comment, and holds no trigraph."""
    characters = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\?*' else f"\\{byte:03o}"
        for byte in str(text).encode(errors="replace")
    )
    return f'"{"".join(characters)}"'


def c_float(value: float) -> str:
    """Return the shortest literal that reads back as the same float32."""
    return "NAN" if np.isnan(value) else f"{np.float32(value)!s}f"
