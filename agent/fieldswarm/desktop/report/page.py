"""The pieces of an offline page. Each takes plain text, escapes it, and returns HTML."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path

import numpy as np


def page(title: str, *parts: str) -> str:
    style = (Path(__file__).parent / "static/page.css").read_text(encoding="utf-8")
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; img-src data:; '
        "style-src 'unsafe-inline'\">"
        f"<title>{escape(title)}</title><style>{style}</style>\n"
        f"<main><h1>{escape(title)}</h1>\n" + "\n".join(parts) + "</main></html>\n"
    )


def heading(text: str) -> str:
    return f"<h2>{escape(text)}</h2>"


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def tiles(figures: Mapping[str, object]) -> str:
    items = (f"<div><dt>{escape(name)}</dt><dd>{escape(spell(value))}</dd></div>" for name, value in figures.items())
    return f'<dl class="tiles">{"".join(items)}</dl>'


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(spell(cell))}</{tag}>" for cell in cells) + "</tr>"

    return f'<div class="card"><table>{line("th", header)}{"".join(line("td", row) for row in rows)}</table></div>'


def gallery(figures: Iterable[str]) -> str:
    """Lays out the figures of `plots`."""
    return f'<div class="gallery">{"".join(figures)}</div>'


def spell(value: object) -> str:
    """A value as people read it."""
    match value:
        case None:
            return "–"
        case bool() | np.bool_():
            return "yes" if value else "no"
        case int() | np.integer():
            return f"{value:,}"
        case float() | np.floating():
            return f"{value:,.0f}" if abs(float(value)) >= 100 else f"{value:.3g}"
        case dict():
            return ", ".join(f"{key}: {spell(item)}" for key, item in value.items())
        case list() | tuple() | np.ndarray():
            return ", ".join(map(spell, value))
    return str(value)
