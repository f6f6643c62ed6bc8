"""Reads a run's summary.json."""

from contextlib import suppress
from pathlib import Path

import msgspec

from fieldswarm.config.mission import Mission
from fieldswarm.desktop.formats.text import read_text
from fieldswarm.errors import InputError
from fieldswarm.mapping.model import Known

FORMAT = 1  # keys and columns may be added; the number changes only if a meaning does
_MAX_BYTES = 20_000_000


class _Format(msgspec.Struct):
    format: int
    before: object = None  # only `diff` writes it


class Summary(msgspec.Struct):
    """The part that is read back. The first release wrote only the keys without a default."""

    mission: Mission
    robots: dict[str, dict[str, object]]
    duration_s: float | None
    run_warnings: tuple[str, ...] = ()  # those that a new map of the samples would not find again
    rehearsal: bool = False
    notes: tuple[str, ...] = ()
    from_logs: bool = False
    redrawn: bool = False
    crs: str | None = None
    outline_given: bool = True
    known: Known | None = None
    sensor_noise: float = 0.0


def read_summary(path: Path) -> Summary:
    text = read_text(path, _MAX_BYTES)
    try:
        head = msgspec.json.decode(text, type=_Format)
        if head.before is not None:
            raise InputError(f"{path.parent}: the result of `diff`, and not a run; open its report.html")
        if (found := head.format) != FORMAT:
            raise InputError(f"{path}: format {found}, and this release reads {FORMAT}; use the release that wrote it")
        return msgspec.json.decode(text, type=Summary)
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: damaged ({error}); `fieldswarm map {path.parent}` makes a new run of it") from error


def summary_in(folder: Path) -> Summary | None:
    with suppress(InputError):
        return read_summary(folder / "summary.json")
    return None
