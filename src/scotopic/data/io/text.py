"""Decode text files in whatever encoding an editor or a spreadsheet saved them."""

import chardet

from scotopic.errors import InputError

# Unicode, and the code pages in which Excel writes plain CSV.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le"),
    *("utf-32-be", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"),
    *("cp874", "cp932", "gb18030", "cp949", "big5", "cp850", "mac_roman"),
)
# A few labels fit several code pages about equally, and the Western one is by far the commonest.
_PRIOR = {"Windows-1252": 1.5}


def decoded_text(content: bytes, source: object) -> tuple[str, str]:
    """Detect the encoding of `content`, and return the decoded text and the encoding's name.

    `source` names the file in the error message.
    """
    guesses = chardet.detect_all(
        content, ignore_threshold=True, max_bytes=len(content) + 1, include_encodings=_ENCODINGS
    )
    best = max(
        guesses, key=lambda guess: guess["confidence"] * _PRIOR.get(guess["encoding"] or "", 1)
    )
    try:
        return content.decode(encoding := best["encoding"] or "binary"), encoding
    except (LookupError, UnicodeDecodeError):
        raise InputError(f"{source} is cut short, or is not text. Save it as UTF-8.") from None
