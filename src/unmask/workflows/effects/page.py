"""The page of `effects`."""

from collections.abc import Iterator

import numpy as np

from unmask.core.result import page_of
from unmask.report.blocks import Block, HeatMap, Line, Page, Plot, Prose, Table, Verdict
from unmask.report.words import cell_text, class_name, count, name, percent, series
from unmask.workflows.effects.result import Axis, Curve, Effects, Monotonicity, Surface

_CATEGORIES, _LINES, _FEW_POINTS = 12, 3, 10
_KEYS = {
    "pdp": "Partial dependence is the mean output with the column set to one value in every row.",
    "ale": "ALE (accumulated local effects) moves each row only near its own value, and is measured from the average.",
}


@page_of.register
def _page(result: Effects) -> Page:
    return Page(
        f"What moves the {result.output()}",
        tuple(_blocks(result)),
        subject=f"Effects · {name(result.model)}",
        subtitle=result.headline,
    )


def _blocks(result: Effects) -> Iterator[Block]:
    for test in result.monotonicity:
        yield from _direction(result, test)
    if result.curves:
        keys = [_KEYS[method] for method in _KEYS if any(curve.method == method for curve in result.curves)]
        keys.append("Grey bars show where the data lie, and bands are 95% intervals.")
        yield Prose((" ".join([*keys, "The curves describe the model, not causes in the world."]),), aside=True)
    yield from (_plot(result, curve) for curve in result.curves)
    yield from (_heat_map(result, pair) for pair in result.surfaces)
    if result.notes:
        yield Prose(result.notes, title="Notes")
    facts = (("rows", f"{result.size:,}"), ("worked out from", result.estimator), ("model calls", f"{result.calls:,}"))
    yield Table(facts, title="Settings", audience="expert")


def _direction(result: Effects, test: Monotonicity) -> Iterator[Block]:
    headline = f"The stated direction of {name(test.column)} {'holds' if test.holds else 'is broken'}"
    yield Verdict("good" if test.holds else "bad", headline, result.verdict(test))
    if test.holds:
        return
    previews = bool(test.worst[0].preview)
    rows = tuple(
        (
            case.name,
            " → ".join(cell_text(value, column=test.column, beside=case.values) for value in case.values),
            f"{result.amount(*case.outputs)} → {result.amount(*case.outputs[::-1])}",
            *([case.preview] if previews else []),
        )
        for case in test.worst
    )
    header = ("Row", name(test.column), result.output(), *(["The row itself"] if previews else []))
    changed = "this column and those that follow it" if test.followers else "this column"
    caption = f"The model itself gave these outputs, with only {changed} changed."
    yield Table(rows, header, title="The rows that break it most", caption=caption, drawn=True)


def _places(axis: Axis) -> np.ndarray:
    return np.array(axis.x, dtype=float)


def _on_rows(result: Effects, rows: int) -> list[str]:
    return [f"From {rows:,} of {count(result.size, 'row')}."] if rows < result.size else []


def _plot(result: Effects, curve: Curve) -> Plot:
    axis, is_ale = curve.axis, curve.method == "ale"
    targets = np.sort(np.argsort(-curve.strengths, kind="stable")[:_LINES])
    main = int(curve.strengths.argmax())
    points = np.argsort(_places(axis), kind="stable")
    x, histogram, caption = _places(axis)[points], (axis.counts, axis.edges), []
    if discrete := axis.measure == "category":
        points = points[np.sort(np.argsort(-axis.shares[points], kind="stable")[:_CATEGORIES])]
        if not axis.ordered:
            points = points[np.argsort(curve.effects[main, points], kind="stable")]
        x = np.arange(len(points), dtype=float)
        histogram = axis.shares[points], np.arange(len(points) + 1) - 0.5
        if (share := axis.shares[points].sum()) < 1 - 1e-9:
            caption.append(f"These values cover {percent(share)} of the rows.")
    lines = []
    if curve.ice is not None and axis.ordered:
        lines.append(Line("single rows (ICE)", curve.ice[:, points], style="faint"))
    for target in targets:
        y, margin = curve.effects[target, points], 1.96 * curve.errors[target, points]
        key = (
            class_name(result.targets[target]) if len(result.targets) > 1 else "ALE" if is_ale else "partial dependence"
        )
        band = np.array([y - margin, y + margin])
        lines.append(Line(key, y, band=band, style="marked" if len(x) <= _FEW_POINTS else "line"))
    if is_ale and curve.predictability is not None:
        caption.append(f"ALE, since the other columns predict {curve.predictability:.0%} of its variance.")
    if len(targets) < len(result.targets):
        caption.append(f"The {len(targets)} classes that move most are drawn.")
    finding = _finding(result, curve, main, points)
    return Plot(
        x,
        tuple(lines),
        name(axis.column),
        f"{result.output()}, against the average" if is_ale else result.output(),
        finding=finding,
        histogram=histogram,
        categories=tuple(axis.texts[point] for point in points) if discrete else (),
        x_ticks=_date_ticks(x) if axis.measure == "date" else (),
        title=name(axis.column),
        caption=" ".join([finding, *caption, *_on_rows(result, curve.rows)]),
        half=len(result.curves) > 1,
    )


def _date_ticks(days: np.ndarray) -> tuple[tuple[float, str], ...]:
    places = np.linspace(np.nanmin(days), np.nanmax(days), 7)[1::2]
    stamps = (places * 86400).astype("datetime64[s]")
    return tuple(zip(places, np.datetime_as_string(stamps, "D" if np.ptp(places) > 3 else "m").tolist(), strict=True))


def _finding(result: Effects, curve: Curve, target: int, points: np.ndarray) -> str:
    effects = curve.effects[target]
    low, high = points[effects[points].argmin()], points[effects[points].argmax()]
    subject = f"The {result.output(target)}" if len(result.targets) > 1 else "It"
    if len(points) == 1:
        return f"{subject} averages {result.amount(effects[low])} at the one value that was tried."
    if effects[high] - effects[low] <= 1e-9 * np.abs(effects).max():
        return f"On average {subject[0].lower()}{subject[1:]} does not move."
    lowest, highest = name(curve.axis.texts[low]), name(curve.axis.texts[high])
    if curve.method == "ale":
        return f"{subject} is {result.gap(effects[high] - effects[low])} higher at {highest} than at {lowest}."
    least, most = result.amount(effects[low], effects[high]), result.amount(effects[high], effects[low])
    return f"{subject} averages {least} at {lowest}, and {most} at {highest}."


def _heat_map(result: Effects, pair: Surface) -> HeatMap:
    first, second = pair.axes
    down, across = (np.argsort(_places(axis), kind="stable") for axis in pair.axes)
    down = down if first.measure == "category" else down[::-1]  # numbers rise upwards
    cells, counts = pair.effects[np.ix_(down, across)], pair.counts[np.ix_(down, across)]
    caption = ["ALE of the pair: what the two add together, beyond their own effects."]
    if pair.method == "pdp":
        average = np.average(cells, weights=counts + 1e-12)
        cells = cells - average
        caption = [f"Partial dependence, against an average of {result.amount(average)}."]
    if counts.any() and not counts.all():
        cells = np.where(counts > 0, cells, np.nan)
        caption.append("No row lies in the cells that are struck out.")
    peak = float(np.nanmax(np.abs(cells)))
    return HeatMap(
        cells,
        (name(first.column), len(down)),
        (name(second.column), len(across)),
        peak if peak > 1e-12 * max(np.abs(pair.effects).max(), 1) else 0,
        ("lower", "higher"),
        result.output(pair.target),
        tuple(first.texts[point] for point in down),
        tuple(second.texts[point] for point in across),
        title=series([name(first.column), name(second.column)])
        + (f", for {class_name(result.targets[pair.target])}" if len(result.targets) > 1 else ""),
        caption=" ".join([*caption, *_on_rows(result, pair.rows)]),
    )
