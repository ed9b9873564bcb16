"""Render a page as HTML that needs nothing else: no font, no request, and a script only for live blocks."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from unmask.report import dots, pictures, scales, words
from unmask.report.blocks import Block, Folds, HeatMap, Page, Picture, Strip
from unmask.report.live import Atlas, Grid, Live

_SHADES, _LAYERS = 32, 4


def document(page: Page) -> str:
    """A complete HTML file."""
    return _templates().get_template("document.html").render(page=page)


def fragment(page: Page) -> str:
    """One element for a notebook. It has no ids, and its styles reach nothing outside it."""
    return _templates().get_template("page.html").render(page=page)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("unmask.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_harmless,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(sentence=_sentence, flat=words.flat, number=words.number, minus=_minus)
    templates.globals.update(scales=scales, Axis=scales.Axis, stack=np.hstack, path=_path, tiles=_tiles)
    templates.tests.update(pictured=_pictured, live=lambda page: _holds(page.blocks, Live))
    templates.tests.update(pieced=lambda page: _holds(page.blocks, Live, Grid, Atlas))
    templates.globals.update(script=_script, script_hash=_script_hash)
    templates.globals.update(dots=dots, trace=_trace, layers=_layers, pictures=pictures)
    return templates


def _pictured(page: Page) -> bool:
    return any(isinstance(block, Picture) for block in page.blocks)


def _holds(blocks: Iterable[Block], *kinds: type) -> bool:
    return any(
        any(_holds(fold.blocks, *kinds) for fold in own.folds) if isinstance(own, Folds) else isinstance(own, kinds)
        for own in blocks
    )


@cache
def _script() -> Markup:
    return Markup(files("unmask.report").joinpath("assets/live.js").read_text(encoding="utf-8"))


def _script_hash() -> Markup:
    """The page's policy lets this one script run, and no other."""
    return Markup(base64.b64encode(hashlib.sha256(_script().encode()).digest()).decode())


def _harmless(value: Any) -> Any:
    """Every string that a template prints passes here, before it is escaped."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return words.printable(value, keep_marks=True)
    return value


def _sentence(text: str) -> Markup:
    return Markup().join(Markup("<bdi>{}</bdi>").format(run) if named else run for run, named in words.runs(text))


def _minus(figures: str) -> str:
    return figures.replace("-", "−")


def _path(x: np.ndarray, y: np.ndarray, across: scales.Axis, up: scales.Axis, dots: bool = False) -> str:
    """An SVG path in a 100 by 100 box: a line through the points, or a dot on each."""
    return _trace(map(across.place, x), map(up.place, y), dots)


def _trace(x: Iterable[float], y: Iterable[float], dots: bool = False) -> str:
    points = [f"{round(a, 2):g} {round(100 - b, 2):g}" for a, b in zip(x, y, strict=True)]
    return "".join(f"M{point}h.001" for point in points) if dots else "M" + "L".join(points)


def _layers(strip: Strip, axis: scales.Axis) -> Iterator[tuple[str, str]]:
    """A colour and its dots. The colours take turns, so that none buries the others."""
    x, y, colours = dots.pile(strip, axis)
    for layer in range(_LAYERS):
        for colour in np.unique(colours[layer::_LAYERS])[:: (-1) ** layer]:
            own = (colours == colour) & (np.arange(len(x)) % _LAYERS == layer)
            yield str(colour), _trace(x[own].round(1).tolist(), y[own].round().tolist(), dots=True)


def _tiles(block: HeatMap) -> tuple[dict[float, str], str]:
    """One SVG path for each shade from -1 to 1, and one that puts a minus sign on the negative cells."""
    shades: dict[float, str] = defaultdict(str)
    signs = []
    for (row, column), share in np.ndenumerate(block.cells / (block.peak or 1)):
        if shade := round(share * _SHADES) / _SHADES:
            shades[shade] += f"M{column} {row}h1v1h-1z"
        if share <= -scales.FAINT:
            signs.append(f"M{column}.25 {row}.5h.5")
    return shades, "".join(signs)
