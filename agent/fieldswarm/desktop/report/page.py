"""The pieces of an offline page. Each takes plain text, escapes it, and returns HTML."""

from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

REHEARSAL = "Rehearsal: a simulated world, not a survey"


def page(title: str, *parts: str, rehearsal: bool) -> str:
    style = (Path(__file__).parent / "static/report.css").read_text(encoding="utf-8")
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; img-src data:; '
        "style-src 'unsafe-inline'\">"
        f"<title>{escape(title)}</title><style>{style}</style>\n"
        + f'<div class="banner">{REHEARSAL}</div>' * rehearsal
        + f"<main><h1>{escape(title)}</h1>\n"
        + "\n".join(parts)
        + "</main></html>\n"
    )


def heading(text: str, level: int = 2) -> str:
    return f"<h{level}>{escape(text)}</h{level}>"


def paragraph(text: str, kind: str = "") -> str:
    return f'<p class="{kind}">{escape(text)}</p>' if text else ""


def warning_list(sentences: Iterable[str]) -> str:
    return f'<ul class="warnings">{"".join(f"<li>{escape(sentence)}</li>" for sentence in sentences)}</ul>'


def tiles(figures: Iterable[Sequence[str]]) -> str:
    """Each is a name, a value and a remark."""
    items = ("<div><dt>{}</dt><dd>{}<small>{}</small></dd></div>".format(*map(escape, figure)) for figure in figures)
    return f'<dl class="tiles">{"".join(items)}</dl>'


def table(title: str, note: str, header: Sequence[str], rows: Iterable[Sequence[str]], *, prose: bool = False) -> str:
    """With `prose`, the last column is sentences. A table without rows is left out."""
    labels = list(map(escape, header))
    cell_of = '<td data-label="{}">{}</td>'.format
    lines = ["<tr>" + "".join(map(cell_of, labels, map(escape, row))) for row in rows]
    kinds = "prose " * prose + "wide" * (prose or len(header) > 3)
    return bool(lines) * (
        f'<div>{heading(title, 3)}{paragraph(note, "note")}<table class="{kinds}">'
        f"<thead><tr><th>{'<th>'.join(labels)}</thead>{''.join(lines)}</table></div>"
    )


def gallery(figures: Iterable[str]) -> str:
    """Lays out small figures or tables, two abreast."""
    return f'<div class="gallery">{"".join(figures)}</div>'
