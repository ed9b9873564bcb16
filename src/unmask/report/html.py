"""Render a page as HTML that needs nothing else: no font, no request, and a script only for interactive blocks."""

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

from unmask.report import pictures, plot_layout, scales, words
from unmask.report.blocks import Block, Folds, HeatMap, Page, Strip

_SHADES, _LAYERS = 32, 4


def document(page: Page) -> str:
    """A complete HTML file."""
    return _templates().get_template("document.html").render(page=page, anchors=True)


def fragment(page: Page) -> str:
    """One element for a notebook. It has no ids, and its styles reach nothing outside it."""
    return _templates().get_template("page.html").render(page=page, anchors=False)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("unmask.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(sentence=_sentence, flat=words.flat, number=words.number, minus=words.minus)
    templates.filters.update(tick=words.tick)
    templates.globals.update(scales=scales, Axis=scales.Axis, plot_layout=plot_layout, pictures=pictures)
    templates.globals.update(svg_path=_svg_path, tiles=_tiles, swarm_layers=_swarm_layers)
    templates.globals.update(script=_script, script_hash=_script_hash)
    templates.tests.update(holding=lambda page, *kinds: _holds(page.blocks, kinds))
    return templates


def _holds(blocks: Iterable[Block], kinds: tuple[str, ...]) -> bool:
    """Whether a block of one of these classes is among the blocks, or in their folds."""
    return any(
        any(_holds(fold.blocks, kinds) for fold in block.folds)
        if isinstance(block, Folds)
        else type(block).__name__ in kinds
        for block in blocks
    )


@cache
def _script() -> Markup:
    return Markup(files("unmask.report").joinpath("assets/interactive.js").read_text(encoding="utf-8"))


def _script_hash() -> Markup:
    """The page's policy lets this one script run, and no other."""
    return Markup(base64.b64encode(hashlib.sha256(_script().encode()).digest()).decode())


def _printable(value: Any) -> Any:
    """Every string that a template prints passes here, before it is escaped."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return words.printable(value, keep_marks=True)
    return value


def _sentence(text: str) -> Markup:
    return Markup().join(Markup("<bdi>{}</bdi>").format(run) if named else run for run, named in words.runs(text))


def _svg_path(x: Iterable[float], y: Iterable[float], dots: bool = False) -> str:
    """An SVG path in a 100 by 100 box: a line through the points, or a dot on each."""
    points = [f"{round(a, 2):g} {round(100 - b, 2):g}" for a, b in zip(x, y, strict=True)]
    return "".join(f"M{point}h.001" for point in points) if dots else "M" + "L".join(points)


def _swarm_layers(strip: Strip, axis: scales.Axis) -> Iterator[tuple[str, str]]:
    """A colour and its dots. The colours take turns, so that none buries the others."""
    x, y, colours = plot_layout.swarm_dots(strip, axis)
    for layer in range(_LAYERS):
        for colour in np.unique(colours[layer::_LAYERS])[:: (-1) ** layer]:
            mask = (colours == colour) & (np.arange(len(x)) % _LAYERS == layer)
            yield str(colour), _svg_path(x[mask].round(1).tolist(), y[mask].round().tolist(), dots=True)


def _tiles(block: HeatMap) -> tuple[dict[float, str], str]:
    """One SVG path for each shade from -1 to 1, and one that marks the negative cells and strikes out empty ones."""
    shades: dict[float, str] = defaultdict(str)
    signs = []
    for (row, column), share in np.ndenumerate(block.cells / (block.peak or 1)):
        if np.isnan(share):
            signs.append(f"M{column}.35 {row}.65l.3-.3")
        elif shade := round(share * _SHADES) / _SHADES:
            shades[shade] += f"M{column} {row}h1v1h-1z"
        if share <= -scales.FAINT:
            signs.append(f"M{column}.25 {row}.5h.5")
    return shades, "".join(signs)
