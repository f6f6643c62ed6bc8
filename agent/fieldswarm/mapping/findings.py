"""What a fit says of its own samples, since a real survey has no truth: figures for summary.json, and warnings."""

from typing import Any

import numpy as np

from fieldswarm.arrays import Floats
from fieldswarm.config.mission import SensorTable
from fieldswarm.mapping import _native
from fieldswarm.mapping.kernel import Hyper
from fieldswarm.mapping.model import Model
from fieldswarm.mapping.readings import GAP_STRIDES
from fieldswarm.mapping.surface import Surface

MOST_LISTED = 100
MOST_NAMED = 10  # robots or logs, in the warnings
NEARLY_ALL = 0.9
_SIZE_KEYS = {"tide": "tide_range", "heading": "heading_error"}
_LISTS = {
    "hazards": ("Possible hazards: the sounder read far less than the ground around", "shallowest"),
    "unconfirmed": ("One pass saw something that no other confirms or contradicts", "most marked"),
}


def figures(model: Model) -> dict[str, Any]:
    """Errors are in the sensor's unit. Faults are given only if they were found."""
    noise = model.kernel.variance_of(Hyper.NOISE) ** 0.5
    found = {"sensor_noise": model.spread * noise, "cross_validated_error": model.spread * model.held_out_error}
    corrections = [_correction(model, name) for name in model.corrections if name != "shore"]
    faults: dict[str, Any] = {"corrections": corrections}
    for own in corrections:
        if own["applied"] and own["name"] in _SIZE_KEYS:
            faults[_SIZE_KEYS[own["name"]]] = own["size"]
    faults["lag_s" if model.tracks.timed else "lag_readings"] = model.lag_s
    if (offsets := model.spread * model.applied("offset")).any():
        robots, firsts = np.unique(model.raw.robots, return_index=True)
        faults["offsets"] = {
            model.tracks.names[robot]: float(offsets[at]) for robot, at in zip(robots, firsts, strict=True)
        }
    faults |= _doubts(model)
    return found | _crossovers(model) | {name: value for name, value in faults.items() if value}


def _correction(model: Model, name: str) -> dict[str, Any]:
    correction = model.corrections[name]
    errors = model.spread * model.errors[name][model.used]
    return {
        "name": name,
        "applied": bool(correction.applied),
        "size": float(np.abs(errors).max() if name == "heading" else np.ptp(errors)),
        "mean_change": float(np.abs(errors).mean()),
        "held_out_error_without": model.spread * correction.error_before,
        "held_out_error_with": model.spread * correction.error_after,
    }


def _doubts(model: Model) -> dict[str, list[dict[str, Any]]]:
    """The reading of each patch that stands out most. Hazards come shallowest first, and the rest largest first."""
    doubts = model.doubts
    hazards: list[dict[str, Any]] = []
    others: list[dict[str, Any]] = []
    for patch in doubts.patches():
        top = patch[0]
        x_m, y_m = (doubts.points[top] + model.corner).tolist()
        value = float(model.level + model.spread * doubts.values[top])
        around = value - model.spread * float(doubts.errors[top])
        place = {"x_m": x_m, "y_m": y_m, "value": value, "around": max(around, 0.0) if model.is_depth else around}
        place["readings"] = int(model.raw.counts[doubts.rows[patch]].sum())
        place["in_map"] = bool(model.used[doubts.rows[top]])
        (hazards if doubts.shallow[top] else others).append(place)
    hazards.sort(key=lambda place: place["value"])
    others.sort(key=lambda place: -abs(place["value"] - place["around"]))
    return {"hazards": hazards[:MOST_LISTED], "unconfirmed": others[:MOST_LISTED]}


def _crossovers(model: Model) -> dict[str, Any]:
    """Where two tracks cross, the difference of their readings: raw, and with the corrections to values."""
    points = model.raw.points
    steps = np.diff(points, axis=0)
    legs = np.flatnonzero(
        model.raw.joined[1:] & model.used[1:] & model.used[:-1] & steps.any(1) & (not model.tracks.scattered)
    )
    tree = _native.PointTree(points[legs] + steps[legs] / 2)
    near = tree.nearest_apart(np.arange(len(legs)), GAP_STRIDES, np.inf, 3)
    own, columns = np.nonzero(near > np.arange(len(legs))[:, None])
    a = legs[own]
    b = legs[near[own, columns]]
    turns = _cross(steps[a], steps[b])
    turns[turns == 0] = np.nan
    along_a = _cross(points[b] - points[a], steps[b]) / turns
    along_b = _cross(points[b] - points[a], steps[a]) / turns
    meet = (along_a >= 0) & (along_a < 1) & (along_b >= 0) & (along_b < 1)

    def difference(values: Floats) -> float:
        at_a, at_b = (np.interp(at[meet], np.arange(len(values)), values) for at in (a + along_a, b + along_b))
        return model.spread * float(np.sqrt(np.mean((at_a - at_b) ** 2)))

    found: dict[str, Any] = {"crossovers": int(meet.sum())}
    if meet.any():
        found["crossover_difference"] = difference(model.raw.values)
        if (taken := model.applied("offset") + model.applied("tide") + model.applied("heading")).any():
            found["crossover_difference_without_offsets"] = difference(model.raw.values - taken)
    return found


def _cross(a: Floats, b: Floats) -> Floats:
    return np.asarray(a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0])


def warnings(surface: Surface, found: dict[str, Any], sensor: SensorTable, samples: int) -> tuple[str, ...]:
    def amount(value: float) -> str:
        return f"{np.format_float_positional(value, 2, fractional=False, trim='-')} {sensor.unit}".strip()

    model = surface.model
    sentences = []
    if surface.contradicts:
        sentences.append("The fitted map contradicted its own readings, so each place shows the nearest reading.")
    if samples > 1 and not np.ptp(model.tracks.values):
        sentences.append(f"Every reading in the map is {amount(model.level)}. Check the sensor, and the column.")
    told = np.zeros(samples, bool)
    for cause, rows in model.left_out.items():
        if count := np.count_nonzero(~told[rows]):
            sentences.append(f"{count:,} of {samples:,} readings were left out of the map because {cause}.")
        told[rows] = True

    for correction in found.get("corrections", ()):
        name = correction["name"]
        size = amount(correction["size"])
        late = f"{abs(model.lag_s):.1f} {'s' if model.tracks.timed else 'rows'} " * bool(model.lag_s)
        seen = {
            "offset": f"The robots or logs read up to {size} apart",
            "tide": f"{'The water level moved' if model.is_depth else 'All readings drifted'} by {size}",
            "heading": f"Readings changed with the heading, by up to {size}",
            "lag": f"Readings came {late}{'earlier' if model.lag_s < 0 else 'later'} than their positions",
        }[name]
        if name == "offset" and correction["applied"]:
            offsets = found.get("offsets", {})
            sentences += [
                f"{source} read {amount(abs(offset))} too {'high' if offset > 0 else 'low'} beside the others. "
                "The map is corrected."
                for source, offset in sorted(offsets.items(), key=lambda pair: -abs(pair[1]))[:MOST_NAMED]
                if abs(offset) > correction["size"] / 3
            ]
        elif correction["applied"]:
            sentences.append(f"{seen}. The map is corrected{' to the mean level' * (name == 'tide')}.")
        elif name != "lag":
            sentences.append(
                f"Passes disagree in part as if {seen[0].lower()}{seen[1:]}, but errors of position can look the same. "
                "The map is not corrected, and its uncertainty allows for it. "
                f"If you know that it was so, `fieldswarm map --with {name}` corrects it."
            )

    for key, (what, most) in _LISTS.items():
        if places := found.get(key):
            many = f"{len(places)}{'+' * (len(places) == MOST_LISTED)}"
            digits = 3 if model.is_depth else 6
            value = f"{places[0]['value']:.{digits}g} {sensor.unit}".strip()
            sentences.append(
                f"{what} at {many} place(s), which the uncertainty covers. The {most} is {value}, "
                f"at x = {places[0]['x_m']:.1f}, y = {places[0]['y_m']:.1f}."
            )
    if (share := found["surveyed_share"]) < NEARLY_ALL:
        sentences.append(f"Only {share:.0%} of the area was surveyed. Elsewhere the map is a guess.")
    return tuple(sentences)
