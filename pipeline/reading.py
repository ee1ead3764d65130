"""Reading a user's text file."""

import unicodedata
from pathlib import Path

from livlr.extractors.errors import LivlrError
from livlr.pipeline import limits

_INVISIBLE = dict.fromkeys(
    [*range(0x09), *range(0x0E, 0x1C), 0x7F, 0xAD, 0x200B, 0x2060, 0xFEFF, *range(0xD800, 0xE000)]
)


def check_file(path: Path, limit: int) -> None:
    if not path.is_file():
        raise LivlrError(f"There is no file {path}.")
    if (size := path.stat().st_size) > limit:
        raise LivlrError(f"{path} has {size >> 20:,} MB, over the limit of {limit >> 20:,} MB. Split it.")


def read_text(path: Path, limit: int = limits.TEXT_FILE_BYTES) -> str:
    check_file(path, limit)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise LivlrError(
            f'{path}, line {line}: the text is not UTF-8. Save it as UTF-8 (in Excel, "CSV UTF-8").'
        ) from error


def tidy(text: str) -> str:
    """One spelling of what looks the same: composed accents, single plain spaces, and nothing invisible."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    return " ".join(text.split())
