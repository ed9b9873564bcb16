"""Describe a data set's explanations as blocks: what matters, in which direction, and then single inputs."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from unmask.core.result import page_of
from unmask.report.blocks import Bar, Bars, Block, Fold, Folds, Page, Prose, Swarm
from unmask.report.words import aligned, class_name, count, label, name, series
from unmask.workflows.explain.input_blocks import heat_map
from unmask.workflows.explain.page import both_views
from unmask.workflows.explain_many.column_blocks import MOST_ROWS, Column
from unmask.workflows.explain_many.overview import Overview, by_class, class_notes, leaders
from unmask.workflows.explain_many.result import Explanations

#: This many leading parts may have their direction put into words.
STATED_TRENDS = 3
_PAIRS = 8
#: A part or pair under this share of the strongest gets no chart.
_SLIGHT = 0.005


def has_charts(many: Explanations) -> bool:
    """One element of a large tensor says too little for a chart of its own."""
    return many.data is not None and (many.shape is None or len(many.parts) <= 30)


class _Group:
    """The charts for inputs that share a target. Signs mean the same only within such a group."""

    def __init__(self, many: Explanations, view: Overview, rows: np.ndarray) -> None:
        strips, charts, dots = (6, 4, 250) if view.mixed else (10, 6, 600)
        self.size = len(rows)
        self.narrator = view.narrator(rows[0])
        target = self.narrator.e.target
        self.where = f"Where it answered {class_name(target)}"
        if not self.narrator.classifies:
            self.where = f"Where output {name(target)} was the largest"
        sizes = many.mean_sizes(rows) if view.mixed else view.sizes
        top = [part for part in np.argsort(-sizes, kind="stable")[:strips] if sizes[part] >= _SLIGHT * sizes.max()]
        sample = np.random.default_rng(0).choice(rows, min(len(rows), MOST_ROWS), replace=False)
        self.columns = [Column(many, part, sample, self.narrator, dots) for part in top]
        self.leaders = [label(many.parts[part], 60) for part in leaders(sizes, view.clear, 2)]
        charted = self.columns[:charts] if has_charts(many) and len(rows) > 1 else []
        dependences = [column.dependence() for column in charted]
        self.findings = [finding for finding, _ in dependences if finding]
        self.charts = [block for _, blocks in dependences for block in blocks]
        self.dots = f"A dot for each of {count(len(rows), 'input')}."
        if len(rows) > dots:
            self.dots = f"The dots are a random {dots:,} of {len(rows):,} inputs, and a few extreme ones."
        over = "all of them"
        if len(rows) > MOST_ROWS:
            over = f"a random {MOST_ROWS:,}, which also give the ranges and shares"
        self.guide = f"{self.dots} Lines and bars are averages over {over}. Each chart has its own scale."

    def swarm(self, title: str, half: bool = False) -> Swarm:
        strips, narrator = tuple(column.strip() for column in self.columns), self.narrator
        return Swarm(
            strips, narrator.sides, narrator.axis, narrator.in_output_units, title=title, caption=self.dots, half=half
        )


@page_of.register
def explanations_page(many: Explanations) -> Page:
    targets = many.targets if many.target is None else None
    sizes = many.mean_sizes()
    # Noise alone gives a part a mean size of 0.8 standard errors.
    clear = np.ones(len(sizes), bool) if many.errors is None else sizes > 1.5 * many.errors.mean(axis=0)
    view = Overview(many, many.parts, sizes, clear, mixed=targets is not None)
    members = [np.arange(len(many))] if targets is None else by_class(targets)
    groups = [_Group(many, view, rows) for rows in members if view.peak]
    claims = [claim for group in groups for claim in group.findings]
    if view.mixed:
        led = [group for group in groups if group.leaders]
        claims = list(map(_leading_parts, led)) if len({frozenset(group.leaders) for group in led}) > 1 else []
    return view.page(claims, _blocks(many, view, groups, [] if targets is None else class_notes(targets)))


def _leading_parts(group: _Group) -> str:
    names = series(list(map(name, group.leaders)))
    return f"{group.where}, {names} mattered most."


def _blocks(many: Explanations, view: Overview, groups: list[_Group], notes: list[str]) -> Iterator[Block]:
    if view.peak:
        if many.shape is not None and len(many.parts) > 1:
            block = heat_map(view.first, view.sizes, many.shape)
            caption = f"The average size of each {view.unit}'s value, in either direction. {block.caption}".strip()
            yield replace(block, sides=("", "matters more"), title=f"Where it looks{view.doubt}", caption=caption)
        yield from view.importance()
        yield from _classes(view, groups) if view.mixed else _directions(view, groups[0])
        yield from _pairs(many, view)
    checks = dict(zip(many.checked, many.checks, strict=True))
    yield view.single_inputs(checks, None if many.probabilities is None else many.probabilities[:, 0])
    yield from view.closing(checks, many.settings, [*many.notes, *notes])


def _directions(view: Overview, group: _Group) -> Iterator[Block]:
    yield group.swarm(f"Input by input{view.doubt}")
    if group.charts:
        yield Prose((group.guide,), title=f"The main {view.units}, value by value{view.doubt}", aside=True)
        yield from group.charts


def _classes(view: Overview, groups: list[_Group]) -> Iterator[Block]:
    folds = []
    for group in groups:
        yield group.swarm(group.where + view.doubt, half=True)
        if group.charts:
            folds.append(
                Fold(group.where, count(group.size, "input"), (Prose((*group.findings, group.guide)), *group.charts))
            )
    if folds:
        yield Folds(tuple(folds), title=f"The main {view.units}, value by value{view.doubt}")


def _pairs(many: Explanations, view: Overview) -> Iterator[Block]:
    title, rows = f"{view.units.capitalize()} that act together{view.doubt}", many.pair_rows
    over = f"a random {rows:,} of the inputs" if rows < len(many) else "all the inputs"
    if many.pairs:
        peak = many.pairs[0][2]
        bars = tuple(
            Bar(f"{label(many.parts[i], 40)} × {label(many.parts[j], 40)}", size, aligned(size, peak, signed=False))
            for i, j, size in many.pairs[:_PAIRS]
            if size >= _SLIGHT * peak
        )
        caption = f"The average size of what a pair does beyond its two {view.units} apart, over {over}."
        caption += f" The strongest is {peak / view.peak:.0%} as large as the leading {view.unit}'s effect."
        if not many.exact:
            caption += " These are estimates, and small ones could be noise."
        block = Bars(bars, axis=f"mean size, {view.first.axis}", title=title, caption=caption)
        yield from both_views(block, view.first.in_output_units)
    elif rows and len(many.parts) > 1:
        yield Prose((f"No two {view.units} interact, over {over}.",), title=title)
