"""Bytes as text. charset-normalizer names the encoding, unless the user has."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE

import numpy as np
from charset_normalizer import from_bytes

from farcast.errors import FarcastError, some

WINDOW = 1 << 15  # the bytes that are sampled at each of two places
# Differences in the library's scores that are too small to choose by. Tuned on short lists of names in 20 languages.
SAME_CHAOS, NEAR_CHAOS, SAME_COHERENCE = 0.005, 0.1, 0.02


def decoded(content: bytes, given: str | None) -> tuple[str, str]:
    """The text, and its encoding."""
    encoding = given or _encoding(content)
    try:
        return content.decode(encoding).removeprefix("\ufeff"), encoding
    except (LookupError, UnicodeError) as error:
        raise FarcastError(f"The file cannot be read as {encoding}: {error}. Name its own with --encoding.") from error


def _words(content: bytes) -> bytes:
    """The distinct cells of text, from the top and from around a byte that is not ASCII. Digits would drown them."""
    if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):  # UTF-16 cannot be cut into cells
        return content[:WINDOW]
    odd = int(np.frombuffer(content or b" ", np.int8).argmin())
    top, around = (
        re.split(rb'[\r\n,;\t"]', content[at : at + WINDOW] + b"\n" * (at + WINDOW >= len(content)))
        for at in (0, max(0, odd - WINDOW // 2))
    )
    cells = dict.fromkeys(top[:-1] + around[1:-1])
    plain = [cell for cell in cells if cell.isascii() and re.search(rb"[A-Za-z]", cell)][:20]
    return b"\n".join(cell for cell in cells if cell in plain or not cell.isascii()) + b"\n"


def _encoding(content: bytes) -> str:
    """A few names often fit several encodings equally. Then the commonest is taken, or the user is asked."""
    matches = from_bytes(_words(content), threshold=np.inf, preemptive_behaviour=False)
    named = {name: match for match in matches for name in match.could_be_from_charset}
    if (best := matches.best()) is None or named.keys() & {"ascii", "utf_8"}:
        return "utf-8"
    rivals = [
        m for m in matches if m.chaos <= best.chaos + NEAR_CHAOS and m.coherence >= best.coherence - SAME_COHERENCE
    ]
    if "cp1252" in named and named["cp1252"] in rivals and named["cp1252"].chaos <= best.chaos + SAME_CHAOS:
        return "cp1252"
    if "euc_kr" in best.could_be_from_charset:
        return "cp949"
    if len(rivals) > 1:
        rivals.sort(key=lambda match: not match.encoding.startswith("cp"))  # Windows' first
        words = [next((line for line in str(match).splitlines() if not line.isascii()), "")[:30] for match in rivals]
        readings = (f"{word!r} in {match.encoding}" for word, match in zip(words, rivals, strict=True))
        raise FarcastError(
            f"The text fits several encodings: {some(readings, limit=6)}. "
            "Name its own with --encoding, such as cp1252 for Western Europe."
        )
    return best.encoding
