"""A pair of axes in inline SVG, and what is drawn between them. page.css styles it."""

import math
from dataclasses import dataclass
from html import escape

import numpy as np

from fieldswarm.arrays import Floats

WIDTH = 400
LETTER = 8.0  # a generous width, since only the browser knows the font
LINE = 16


def round_steps(low: float, high: float, most: int) -> Floats:
    """The multiples of 1, 2 or 5 times a power of ten that cut a range into at most `most` parts."""
    if not high > low:
        return np.array([low])
    power = 10.0 ** math.floor(math.log10((high - low) / most))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * most >= (high - low) * (1 - 1e-9))
    return np.asarray(step * np.arange(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1))


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    label: str

    @classmethod
    def over(cls, values: Floats, label: str, margin: float = 0.0) -> "Scale":
        known = values[np.isfinite(values)]
        low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 1.0)
        spare = margin * (high - low) if high - low > 1e-12 * abs(high) else 0.05 * abs(high) or 1.0
        return cls(low - spare, high + spare, label)

    def share(self, values: Floats) -> Floats:
        return (values - self.low) / (self.high - self.low)

    def ticks(self, room: float, sideways: bool = False) -> dict[str, float]:
        """Labels that fit in so much room, and the share of it at which each stands."""
        for most in range(int(np.clip(room / (1.6 * LINE), 2, 7)), 0, -1):
            steps = round_steps(self.low, self.high, most)
            labels = [f"{step:.12g}" for step in steps]
            if not sideways or (max(map(len, labels), default=0) + 2) * LETTER * (len(steps) - 1) <= room:
                break
        return dict(zip(labels, self.share(steps).tolist(), strict=True))

    def breadth(self, height: float) -> float:
        """What its ticks and label need beside an upright axis."""
        return 10 + LETTER * max(map(len, self.ticks(height)), default=0) + (LINE + 2) * bool(self.label)


def text(x: float, y: float, words: str, anchor: str = "middle", upright: bool = False) -> str:
    turn = " rotate(-90)" * upright
    return f'<text transform="translate({x:.1f} {y:.1f}){turn}" text-anchor="{anchor}">{escape(words)}</text>'


@dataclass(frozen=True)
class Axes:
    x: Scale
    y: Scale
    left: float
    width: float
    height: float
    top: float = LINE / 2

    @property
    def bottom(self) -> float:
        return self.top + self.height

    def frame(self, ruled: bool) -> str:
        parts, marks, rules = [], f"M{self.left:.1f} {self.top}v{self.height:.1f}h{self.width:.1f}", ""
        for label, share in self.x.ticks(self.width, sideways=True).items():
            x = self.left + share * self.width
            marks += f"M{x:.1f} {self.bottom:.1f}v4"
            rules += f"M{x:.1f} {self.top}v{self.height:.1f}"
            parts.append(text(x, self.bottom + 14, label))
        for label, share in self.y.ticks(self.height).items():
            y = self.bottom - share * self.height
            marks += f"M{self.left:.1f} {y:.1f}h-4"
            rules += f"M{self.left:.1f} {y:.1f}h{self.width:.1f}"
            parts.append(text(self.left - 7, y, label, "end"))
        parts.append(text(self.left + self.width / 2, self.bottom + 16 + LINE, self.x.label))
        parts.append(
            text(
                self.left - self.y.breadth(self.height) + LINE / 2,
                self.top + self.height / 2,
                self.y.label,
                upright=True,
            )
        )
        return f'<path class="rule" d="{rules}"/>' * ruled + f'<path class="axis" d="{marks}"/>' + "".join(parts)

    def line(self, points: Floats, colour: str, thickness: float) -> str:
        """It breaks at a point that is not finite."""
        known = np.isfinite(points.sum(1))
        moves = np.where(np.append(False, known[:-1]), b"L", b"M")[known].tolist()
        x, y = (spelt(column.round(1)) for column in self._places(points[known]).T)
        path = b"".join(map(b"%b%b %b".__mod__, zip(moves, x, y, strict=True))).decode()
        return f'<path d="{path}" stroke="{colour}" stroke-width="{thickness}"/>'

    def dots(self, points: Floats, colour: str, radius: float) -> str:
        places = self._places(points[np.isfinite(points.sum(1))])
        return "".join(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius}" fill="{colour}"/>' for x, y in places)

    def _places(self, points: Floats) -> Floats:
        x, y = self.x.share(points[:, 0]), self.y.share(points[:, 1])
        return np.column_stack([self.left + self.width * x, self.bottom - self.height * y])


def spelt(numbers: Floats) -> list[bytes]:
    return [b"%g" % number for number in numbers.tolist()]
