"""Render a page in a terminal. Users' text only ever enters as `Text`, so Rich reads no markup in it."""

from collections.abc import Iterator
from functools import singledispatch

import numpy as np
from PIL import Image
from rich import box
from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.panel import Panel
from rich.segment import Segment, Segments
from rich.table import Table as Grid
from rich.text import Text

from unmask.report import blocks, scales, words
from unmask.report.evidence import Evidence
from unmask.report.interactive import Temperature
from unmask.report.scales import MARKED, sign_colour
from unmask.report.steps import Steps
from unmask.report.words import flat, number, printable, runs

__all__ = ["draw", "printable", "show"]

_WIDEST = 100
_LONGEST_TEXT = 1500
_LEVELS = {"good": "green", "caution": "yellow", "bad": "red", "unknown": "yellow"}
_ASCII = str.maketrans("█▌▐░│✓✗“”…·±←→⁺⁻▁▂▃▄▅▆▇", '###:|vx"".-~<>+-_.-:=*%')
_SPELT = str.maketrans({"≤": "<=", "×": "*", "∫": "integral"})


def show(page: blocks.Page, console: Console, audience: blocks.Audience = "plain") -> None:
    """Print one view of a page."""
    width = min(console.width, _WIDEST)
    options = console.options.update(width=width)
    segments = console.render(Group(*_sections(page, audience, width)), options)
    console.print(Segments(Segment(_encodable(s.text, console.encoding), s.style) for s in segments), end="")


def _encodable(text: str, encoding: str) -> str:
    if encoding.startswith("utf"):
        return text
    return text.translate(_ASCII | _SPELT).encode(encoding, "replace").decode(encoding)


def _sections(page: blocks.Page, audience: blocks.Audience, width: int) -> Iterator[RenderableType]:
    for line, style in ((page.subject, "dim"), (page.title, "bold"), (page.subtitle, "")):
        if line:
            yield _sentence(line, style)
    for block in page.view(audience):
        if body := list(draw(block, width, audience)):
            yield Text()
            if block.title:
                yield _sentence(block.title, "bold")
            yield from body
            if block.caption:
                yield _sentence(block.caption, "dim")


def _sentence(sentence: str, style: str = "") -> Text:
    return Text.assemble(*((run, "bold" if named else "") for run, named in runs(sentence)), style=style)


def _value_style(share: float) -> str:
    """The style of text whose value is this share of the peak."""
    if abs(share) < MARKED:
        return ""
    return f"bold {sign_colour(share)}" if abs(share) >= 0.5 else sign_colour(share)


def _tag(letters: str) -> Text:
    return Text(letters and f"[{letters}]", "bold")


def _key(sides: tuple[str, str], *marks: str) -> str:
    return " · ".join(f"{mark} {side}" for mark, side in zip(marks, sides, strict=True) if side)


@singledispatch
def draw(block: blocks.Block, width: int, audience: blocks.Audience) -> Iterator[RenderableType]:
    """The body of a block. A block with no drawing of its own is shown as its sentences."""
    yield from map(_sentence, block.sentences())


@draw.register
def _verdict(block: blocks.Verdict, width: int, audience: blocks.Audience) -> Iterator[RenderableType]:
    colour = _LEVELS[block.level]
    body = Group(_sentence(f"{block.symbol} {block.headline}", f"bold {colour}"), _sentence(block.reason))
    yield Panel(body, box.ROUNDED if block.level == "good" else box.HEAVY, border_style=colour)


@draw.register
def _table(block: blocks.Table, width: int, audience: blocks.Audience) -> Iterator[RenderableType]:
    rows = [list(map(_table_cell, row)) for row in block.narrowed(max(1, (width - 12) // 20))]
    yield from _grids(rows, bool(block.header), width)


def _grids(rows: list[list[Text]], has_header: bool, width: int) -> Iterator[RenderableType]:
    """A table with too many columns for whole words is cut in two, and both halves have its first column."""
    least = _longest_words(rows)
    if has_header and len(least) > 2 and least[0] + 2 + least[1:].max() <= width < (least + 2).sum() - 2:
        middle = len(least) // 2 + 1
        yield from _grids([row[:middle] for row in rows], has_header, width)
        yield Text()
        yield from _grids([row[:1] + row[middle:] for row in rows], has_header, width)
        return
    grid = Grid(box=None, show_header=has_header, header_style="dim", pad_edge=False)
    widths = iter(_column_widths(rows, least, width))
    for heading in rows.pop(0) if has_header else (Text(), Text()):
        grid.add_column(heading, overflow="fold", max_width=next(widths, None))
    for row in rows:
        grid.add_row(*row)
    yield grid


def _longest_words(rows: list[list[Text]]) -> np.ndarray:
    columns = (" ".join(cell.plain for cell in column) for column in zip(*rows, strict=False))
    return np.array([max(map(cell_len, column.split()), default=1) for column in columns])


def _column_widths(rows: list[list[Text]], least: np.ndarray, width: int) -> list[int]:
    """Widths that break no word, if the table must wrap and has room for that. Rich narrows all columns alike."""
    rest = np.array([max(cell.cell_len for cell in column) for column in zip(*rows, strict=False)]).clip(least) - least
    spare = width - 2 * len(least) + 2 - least.sum()
    return (least + rest * spare // rest.sum()).tolist() if 0 <= spare < rest.sum() else []


def _table_cell(cell: str | blocks.Piece) -> Text:
    if isinstance(cell, str):
        return _sentence(cell)
    return Text.assemble((printable(cell.text), "bold" if cell.marked else ""), (f" {printable(cell.note)}", "dim"))


@draw.register
def _bars(block: blocks.Bars, width: int, audience: blocks.Audience) -> Iterator[RenderableType]:
    labels = [
        Text.assemble(printable(bar.label), _tag(bar.tags), (f"  {printable(bar.detail)}", "dim")) for bar in block.bars
    ]
    texts = [printable(bar.text) for bar in block.bars]
    text_width = max(map(cell_len, texts), default=0)
    label_width = min(max((label.cell_len for label in labels), default=0), (width - text_width) * 3 // 5)
    space = max(4, min(40, width - label_width - text_width - 4))
    low, high = block.limits
    left = min(space, max(round(space * (-low / (high - low))), int(low < 0)))
    for bar, label, text in zip(block.bars, labels, texts, strict=True):
        label.rstrip()
        label.truncate(max(1, label_width), overflow="ellipsis", pad=True)
        cells, half = divmod(round(2 * space * (abs(bar.value) / (high - low))), 2)
        body = "░" * (cells + half) if bar.muted else "█" * cells + ("▐" if bar.value < 0 else "▌") * half
        before, after = (body[:left][::-1], "") if bar.value < 0 else ("", body[: space - left])
        colour = sign_colour(bar.value) if block.sides else ""
        track = (before.rjust(left), colour), ("│", "dim"), (after.ljust(space - left), colour)
        yield Text.assemble(label, " ", *track, " ", text.rjust(text_width))
    if block.rest:
        yield _sentence(block.rest, "dim")
    if block.sides and block.sides[1]:
        yield _sentence(f"← {block.sides[0]} · {block.sides[1]} →", "dim")


@draw.register
def _highlights(block: blocks.Highlights, width: int, audience: blocks.Audience) -> Iterator[RenderableType]:
    if block.digits:
        yield from _listing(block, width)
        return
    shown = Text()
    for run in block.runs:
        space = _LONGEST_TEXT - len(shown)
        text = printable(run.text[: max(space, 0)])
        share = (run.value or 0) / (block.peak or 1)
        if run.role == "tag":
            shown.append(_tag(text))
        elif run.role != "text":
            shown.append(f"[never seen by the model: {text}]" if run.role == "unseen" else f" [{text}] ", "dim")
        elif abs(share) >= MARKED:
            shown.append(text + ("⁻" if share < 0 else "⁺"), _value_style(share))
        else:
            shown.append(text)
        if len(run.text) > space:
            shown.append(" … [the HTML report shows more]", "dim")
            break
    yield shown
    if block.peak:
        yield _sentence(_key(block.sides, "⁻", "⁺") + (" · weak ones are unmarked" if block.axis else ""), "dim")


def _listing(block: blocks.Highlights, width: int) -> Iterator[RenderableType]:
    peak, digits = block.peak or 1, block.digits
    for line, signs, line_runs in block.lines():
        strongest = max((run.value or 0 for run in line_runs), key=abs)
        shown = Text.assemble((signs.rjust(3), _value_style(strongest / peak)), no_wrap=True)
        shown.append(f" {line or '':>{digits}} │ ", "dim")
        for run in line_runs:
            style = _value_style((run.value or 0) / peak) if run.role == "text" else "dim"
            shown.append(_tag(run.text) if run.role == "tag" else Text(printable(run.text), style))
        shown.truncate(width, overflow="ellipsis")
        yield shown
    if block.peak:
        yield _sentence(f"{_key(block.sides, '-', '+')} · more marks are stronger")


@draw.register
def _heat_map(block: blocks.HeatMap, width: int, audience: blocks.Audience) -> Iterator[RenderableType]:
    cells = scales.shrink(block.cells, (16, max(1, width))) / (block.peak or 1)
    gap = " " if 2 * cells.shape[1] <= width else ""
    for row in cells:
        yield Text.assemble(*(_cell(share, gap) for share in row))
    if block.peak:
        yield _sentence(_key(block.sides, "= and -", "# and +"), "dim")
        peak = f", {number(block.peak)} {block.axis}" if audience == "expert" else ""
        yield _sentence(f"# and = are at least half of the strongest{peak}.", "dim")
    down = f"Down: {_extent(*block.rows, block.row_labels)}. " if block.rows[1] > 1 else ""
    yield _sentence(f"{down}Across: {_extent(*block.columns, block.column_labels)}.", "dim")


def _extent(name: str, length: int, labels: tuple[str, ...]) -> str:
    if not labels:
        return f"{name}, 0 to {length - 1:,}"
    return f"{name}: {'; '.join(map(words.label, labels if len(labels) <= 16 else (labels[0], '…', labels[-1])))}"


@draw.register
def _picture(block: blocks.Picture, width: int, audience: blocks.Audience) -> Iterator[RenderableType]:
    """Characters carry the picture or its heat map, so that it also reads without colour."""
    tall, wide = block.pixels.shape[:2]
    side = 12 if block.kept is not None else 24 if block.peak else 32
    zoom = min(width // 2, side) / max(tall, wide)
    size = max(1, round(wide * zoom)), max(1, round(tall * zoom))
    if block.kept is not None:
        for row in np.asarray(Image.fromarray(block.kept.astype(np.float32)).resize(size, Image.Resampling.BOX)):
            yield Text("".join("██" if share >= 0.5 else "░░" if share > 0 else "· " for share in row))
        return
    if block.heat is None or not block.peak:
        for row in np.asarray(Image.fromarray(block.pixels).resize((2 * size[0], size[1]), Image.Resampling.BOX)):
            yield Text.assemble(*((".:-=+*#%"[sum(rgb) // 96], "rgb({},{},{})".format(*rgb)) for rgb in row.tolist()))
        return
    heat = Image.fromarray((block.heat / block.peak).astype(np.float32)).resize(size, Image.Resampling.BOX)
    cells = [[_cell(share, " ") for share in row] for row in np.asarray(heat)]
    for arc in block.arcs:
        for x, y in arc.points[2:-2]:
            row, column = np.clip([y * size[1] // tall, x * size[0] // wide], 0, np.array(size[::-1]) - 1).astype(int)
            cells[row][column] = arc.tag.ljust(2), "bold"
    for mark in reversed(block.marks):
        if not mark.minor and len(mark.text) <= 2:
            cells[int(mark.y * size[1] / tall)][int(mark.x * size[0] / wide)] = mark.text.ljust(2), "bold reverse"
    yield from (Text.assemble(*row) for row in cells)
    yield _sentence(_key(block.sides, "= and -", "# and +"), "dim")
    yield _sentence(f"# and = are at least half of the scale's end, {number(block.peak)} {block.axis}.", "dim")


def _cell(share: float, gap: str) -> tuple[str, str]:
    if np.isnan(share):
        return "/" + gap, "dim"
    if abs(share) < MARKED:
        return "·" + gap, "dim"
    return ("-=" if share < 0 else "+#")[int(abs(share) >= 0.5)] + gap, sign_colour(share)


@draw.register
def _plot(block: blocks.Plot, width: int, audience: blocks.Audience) -> Iterator[RenderableType]:
    """Lines become sparklines. Dots are left out, with their caption: the page's lead has the main findings."""
    curves = [(line, x) for line, x in block.curves if line.style in ("line", "marked")]
    if not curves:
        return
    base = [0] if block.categories else []  # bars start at zero
    up = scales.Axis.around(np.hstack([*(line.y for line, _ in curves), base, block.reach]), margin=0)
    grid = Grid.grid(padding=(0, 2))
    for line, x in curves:
        name = _sentence(line.name or block.y_label)
        if block.categories:
            for place, value in zip(x, line.y, strict=True):
                bar = "█" * round(1 + up.place(value) * 0.15)
                category = Text(words.label(block.categories[int(place)], 30))
                grid.add_row(*([name] if len(curves) > 1 else []), category, Text(bar), Text(number(value)))
            continue
        x, y = x[~np.isnan(x)], line.y[~np.isnan(x)]
        steps = np.interp(np.linspace(x[0], x[-1], max(4, min(32, width - 40))), x, y)
        spark = "".join("▁▂▃▄▅▆▇█"[round(up.place(step) * 0.07)] for step in steps)
        grid.add_row(name, Text(spark), Text(f"{number(y[0])} → {number(y[-1])}"))
    if block.categories and block.y_label:
        yield _sentence(block.y_label, "dim")
    yield grid


@draw.register
def _temperature(block: Temperature, width: int, audience: blocks.Audience) -> Iterator[RenderableType]:
    yield from draw(block.bars, width, audience)


@draw.register
def _steps(block: Steps, width: int, audience: blocks.Audience) -> Iterator[RenderableType]:
    for numbering, step in block.numbered():
        body = Text.assemble((flat(step.rule), "bold"), ": " if step.detail else "", _sentence(step.detail))
        if step.outcome:
            body.append(f"\n{printable(step.outcome)}", "cyan")
        row = Grid.grid(padding=(0, 1))
        row.add_column(no_wrap=True)
        row.add_column(overflow="fold")
        row.add_row(Text("  " * step.indent + numbering, "dim"), body)
        yield row


@draw.register
def _evidence(block: Evidence, width: int, audience: blocks.Audience) -> Iterator[RenderableType]:
    for count, claim in enumerate(block.claims, 1):
        support, colour = claim.support, _LEVELS[claim.support.level]
        grid = Grid.grid(padding=(0, 2))
        grid.add_column(style="dim", no_wrap=True)
        grid.add_column(overflow="fold")
        grid.add_row("Support", _sentence(support.reason))
        grid.add_row("Cause", _sentence(claim.cause))
        for passage in claim.passages:
            name = Text(words.label(f"{block.unit.capitalize()} {passage + 1}"))
            grid.add_row(name, Text(words.label(block.passages[passage], 400), "dim"))
        title = Text(f"Claim {count}: {support.symbol} {support.headline}", f"bold {colour}")
        body = Group(Text(printable(claim.text), "bold"), grid)
        yield Panel(body, box.ROUNDED, title=title, title_align="left", border_style=colour)
