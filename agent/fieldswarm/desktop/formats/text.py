"""Reads users' text files, within a limit of size."""

from pathlib import Path

from fieldswarm.errors import InputError

MAX_LOG_BYTES = 200_000_000


def check_size(path: Path, max_bytes: int) -> None:
    if not path.is_file():
        raise InputError(f"{path}: no such file; check the path")
    if path.stat().st_size > max_bytes:
        raise InputError(f"{path}: larger than {max_bytes // 10**6} MB; crop, simplify or split it")


def read_text(path: Path, max_bytes: int) -> str:
    check_size(path, max_bytes)
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if not text or text.isspace():
        raise InputError(f"{path}: the file is empty; check the path")
    if "\0" in text[:16]:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8")
    return text
