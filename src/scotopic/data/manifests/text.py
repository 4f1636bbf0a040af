"""Text in the encodings that editors and spreadsheets save."""

import codecs
from pathlib import Path

from scotopic.errors import InputError

# UTF-32's first, because its little-endian mark begins with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
# Excel's plain CSV is in the system's code page: Western, Mac, DOS, then the other regions'.
_CODE_PAGES = (
    *("cp1252", "mac_roman", "cp850", "cp437", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255"),
    *("cp1256", "cp1257", "cp874", "cp932", "gbk", "cp949", "cp950"),
)


def encodings_of(content: bytes, path: Path) -> list[str]:
    """The one Unicode encoding of `content`; or else each code page it may be, likeliest first."""
    if content.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a workbook or a zip archive. Save its table as CSV (UTF-8).")
    start = content[:4096]
    declared = [name for mark, name in _MARKS.items() if content.startswith(mark)][:1]
    if not declared and start.count(0) > len(start) / 4:  # Wide text without a mark.
        order = "le" if start[0] else "be"
        declared = [f"utf-{32 if start[1:3] == bytes(2) else 16}-{order}"]
    pages = list(_CODE_PAGES)
    if b"\r" in start and b"\n" not in start:  # Only Excel's Macintosh form ends lines so.
        pages.sort(key=lambda name: name != "mac_roman")
    for candidates in [declared] if declared else [["utf-8"], pages]:
        if fitting := [name for name in candidates if _decodes(content, name)]:
            return fitting
    raise InputError(f"{path} is cut short, or mixes encodings. Save it again as UTF-8.")


def _decodes(content: bytes, encoding: str) -> bool:
    try:
        content.decode(encoding)
    except UnicodeDecodeError:
        return False
    return True
