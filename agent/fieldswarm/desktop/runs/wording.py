"""Numbers, places and times as people read them, for the terminal and the pages."""

import math
from datetime import UTC, datetime
from typing import Any

import numpy as np

from fieldswarm.area.frame import Frame
from fieldswarm.config.mission import Mission

STATES = {
    "idle": "Waiting for a mission",
    "preparing": "Getting ready",
    "working": "At work",
    "paused": "Paused",
    "held": "Standing still",
    "homing": "Driving home",
    "home": "At home",
    "done": "Finished",
    "stopped": "Stopped",
    "offline": "Down",
    "lost": "Lost",
    "unlinked": "Cannot hear the broker",
    "linked": "Hears the broker again",
}
# By what a patrol's readings are: the estimate's name, and which way is better.
_PATROL_MAPS = {
    "waits": "How long an intruder waits before trying each place (sensor periods). Higher is safer",
    "backlog": "What has piled up at each place since its last visit{unit}. Lower is better",
    "field": "The field as the patrol last knew it{unit}",
}


def amount(value: float, unit: str = "", error: float = 0.0) -> str:
    """To the second digit of its error, or else to three digits."""
    if not math.isfinite(value):
        return "–"
    size = error * 10 if error > 1e-12 * abs(value) else abs(value)
    places = 2 - math.floor(math.log10(size)) if size else 0
    digits = f"{value:.3g}" if places > 9 else f"{round(value, places) + 0:,.{max(places, 0)}f}"
    return f"{digits} {unit}".strip()


def bounded(value: float, deviation: float, unit: str = "") -> str:
    """With its 95 % bounds."""
    if not deviation > 1e-9 * abs(value):
        return amount(value, unit)
    return f"{amount(value, '', 1.96 * deviation)} ± {amount(1.96 * deviation, unit, 1.96 * deviation)}"


def volume(summary: dict[str, Any]) -> str:
    """A sentence that says what the volume is of."""
    figure = bounded(summary["volume_m3"], summary["volume_deviation_m3"], "m³")
    if summary["outline_given"]:
        return f"Volume: {figure}, at 95 %"
    return (
        f"No outline was given, so the water's volume is not known; give one with --area. The {figure} under the "
        "outline that was drawn around the samples is not the lake's volume."
    )


def requirement(key: str, outcome: dict[str, Any], unit: str) -> tuple[str, str, str]:
    """Its name, what was asked, and what was reached."""
    asked = outcome["asked"]
    reached = outcome["reached"]
    if key == "line_spacing_m":
        gaps = f", with gaps of {amount(outcome['gap_m2'], 'm²')} ({outcome['gap_share']:.2%})" * (
            not outcome["passed"]
        )
        allowed = f"{asked:g} m, or {amount(outcome['allowed'], 'm')} with the tracks' own error"
        return "Line spacing", allowed, f"{amount(reached, 'm')} at the widest{gaps}"
    if key == "cross_line_spacing_m":
        return (
            "Cross lines",
            f"{asked:g} m apart",
            f"{amount(reached, 'm')} between crossings" if math.isfinite(reached) else "no crossing",
        )
    if key == "line_bearing_deg":
        return "Bearing of the lines", f"{asked:g}°", f"{reached:.0f}°"
    if key == "edge_line":
        return "Edge line", f"a track within {amount(outcome['within_m'], 'm')} of the rim", f"{reached:.0%} of the rim"
    once = f", {outcome['seen_once']:,} of them seen by one pass only" * bool(outcome["seen_once"])
    return (
        "Anomalies",
        f"all over {asked:g} {unit}".strip() + ", each passed twice, and no gap",
        f"{reached:,} listed{once}",
    )


def page_title(subject: str, mission: Mission) -> str:
    return f"{mission.mission.name}: {subject}" if mission.mission.name else subject[0].upper() + subject[1:]


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    parts = [(minutes // 60, "h"), (minutes % 60, "min"), (rest * (minutes < 60), "s")]
    return " ".join(f"{count:,} {unit}" for count, unit in parts if count) or "0 s"


def clock(time_s: float) -> str:
    return f"{time_s // 60:.0f}:{time_s % 60 // 1:02.0f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def place(spot: dict[str, Any], frame: Frame | None) -> str:
    if frame is None:
        places = 0 if abs(spot["y_m"]) > 1e4 else 1 if max(abs(spot["x_m"]), abs(spot["y_m"])) > 30 else 2
        return f"x {spot['x_m']:.{places}f}, y {spot['y_m']:.{places}f}"
    longitude, latitude = frame.degrees(np.array([spot["x_m"], spot["y_m"]])).tolist()
    return f"{abs(latitude):.5f}° {'NS'[latitude < 0]}, {abs(longitude):.5f}° {'EW'[longitude < 0]}"


def patrol_caption(mission: Mission) -> str:
    unit = f" ({mission.sensor.unit})" * bool(mission.sensor.unit)
    return _PATROL_MAPS[mission.patrol.readings or "waits"].format(unit=unit)


def when(summary: dict[str, Any]) -> str:
    if not summary["started_utc"]:
        return "date not recorded"
    start, end = (datetime.fromisoformat(summary[key]).astimezone(UTC) for key in ("started_utc", "ended_utc"))
    until = f"{end.day} {end:%B %Y}, " * (end.date() != start.date())
    return f"{start.day} {start:%B %Y, %H:%M} to {until}{end:%H:%M} UTC"


def where(frame: Frame | None) -> str:
    if frame is None:
        return "in a local frame, with no place on the Earth"
    return "at " + place(dict(zip(("x_m", "y_m"), frame.centre_m, strict=True)), frame)
