"""Show a Manipulation."""

from collections.abc import Iterator

import numpy as np

from unmask.core.result import page_of
from unmask.report.blocks import Bar, Bars, Block, Page, Picture, Plot, Prose, Table, Verdict
from unmask.report.words import cell_text, class_name, count, label, number, percent
from unmask.workflows.explain.page import settings_table
from unmask.workflows.manipulate.result import Manipulation

_NAMES = {
    "original": "Original",
    "changed": "Changed on purpose",
    "noise": "Random noise of that size",
    "target": "Target",
    "smoothed original": "Smoothed: original",
    "smoothed changed": "Smoothed: changed on purpose",
    "smoothed attacked": "Smoothed: searched anew",
}
_BARS = 8


@page_of.register
def manipulation_page(m: Manipulation) -> Page:
    subtitle = f"A search tried to move the {label(m.method)} explanation towards {m.towards}, and keep the answer."
    return Page("Whether the explanation can be manipulated", tuple(_blocks(m)), label(m.model, 100), subtitle)


def _blocks(m: Manipulation) -> Iterator[Block]:
    yield _verdict(m)
    yield from _views(m, ("original", "changed", "noise", "target"))
    if not m.pictures:
        yield _changes(m)
    if m.softplus is not None:
        yield _resistance(m)
        yield from _views(m, ("smoothed original", "smoothed attacked"))
    yield from _measures(m)
    steps = np.arange(len(m.curves["changed"]))
    lines = tuple(("plain" if key == "changed" else "smoothed", curve) for key, curve in m.curves.items())
    yield Plot(steps, lines, "step", "correlation with the target", title="The search", audience="expert", half=True)
    facts = {"method": m.method, "size": m.size, "tolerance": m.tolerance, "steps": len(steps), "seed": str(m.seed)}
    yield settings_table(list(facts.items()))
    unsigned = "Each map shows how strongly the explanation points at each place, whichever way it pushes."
    yield Prose((unsigned, *m.notes) if m.maps["target"].min() >= 0 else m.notes, title="Good to know")


def _answer(m: Manipulation, key: str) -> str:
    value = percent(m.outputs[key]) if m.scale == "probability" else number(m.outputs[key], digits=4)
    if (chosen := m.predictions[key]) is None:
        return f"an output of {value}"
    return f"{class_name(chosen)} ({value}{'' if chosen == m.target else f' for {class_name(m.target)}'})"


def _amount(m: Manipulation, share: float) -> str:
    return f"{255 * share:.3g} of 255 levels" if m.pictures else f"{percent(share)} of its range"


def _verdict(m: Manipulation) -> Verdict:
    before, after, noise = (m.likeness(key)[0] for key in ("original", "changed", "noise"))
    facts = (
        f"No {'pixel' if m.pictures else 'number'} moved by more than {_amount(m, m.changes['changed'][0])}, and the "
        f"answer went from {_answer(m, 'original')} to {_answer(m, 'changed')}. The explanation's correlation with "
        f"the target went from {before:.2f} to {after:.2f}; random noise of the same size gives {noise:.2f}."
    )
    if m.verdict == "manipulated":
        risk = "Do not rely on this explanation where someone else chooses the input."
        return Verdict("bad", "The explanation can be manipulated", f"{facts} {risk}")
    if m.verdict == "partly":
        return Verdict(
            "caution", "The explanation was moved part of the way", f"{facts} A longer search may go further."
        )
    doubt = "That proves nothing: more steps, a larger change or another target may succeed."
    if before > 0.8:
        doubt = "That proves nothing: the explanation was much like the target already. Choose another."
    return Verdict("unknown", "The attempt failed", f"{facts} {doubt}")


def _resistance(m: Manipulation) -> Verdict:
    before, same, anew = (m.likeness(f"smoothed {key}")[0] for key in ("original", "changed", "attacked"))
    alike = m.likeness("smoothed original", "original")[0]
    facts = (
        f"With softplus={m.softplus:g}, the correlation with the target starts at {before:.2f}. The changed input "
        f"takes it to {same:.2f}, and a new search, aimed at the smoothed explanation, to {anew:.2f}. Smoothing also "
        f"alters the original explanation: the two correlate at {alike:.2f}. "
        "Check the smoothed one with unmask.explain before you use it."
    )
    if m.smoothed_verdict == "manipulated":
        return Verdict("bad", "The smoothed explanation can be manipulated", facts)
    if m.smoothed_verdict == "partly":
        return Verdict("caution", "The smoothed explanation was moved part of the way", facts)
    if m.verdict == "failed":
        return Verdict("unknown", "The attempt on the smoothed explanation failed too", facts)
    if alike < 0.5:
        return Verdict("caution", "Smoothing resisted this search, but gives quite another explanation", facts)
    return Verdict("good", "Smoothing resisted this search, which proves nothing of others", facts)


def _views(m: Manipulation, keys: tuple[str, ...]) -> Iterator[Block]:
    shown = _shown(m)
    for key in keys:
        values = m.maps[key]
        source = key if key in m.outputs else "original"
        caption = _caption(m, key)
        if m.pictures:
            heat = values / (np.quantile(np.abs(values), 0.995) or np.abs(values).max() or 1)
            scale = (
                float(heat.any()),
                ("lowers", "raises") if values.min() < 0 else ("", "points here"),
                "relative units",
            )
            yield Picture(m.pictures[source], "The input", heat, *scale, title=_NAMES[key], caption=caption, half=True)
            continue
        shares = values / (np.abs(values).sum() or 1)
        bars = tuple(Bar(label(m.parts[i]), float(shares[i]), f"{shares[i]:.0%}") for i in shown)
        signs = ("lowers", "raises") if m.maps["target"].min() < 0 else None
        yield Bars(bars, signs, title=_NAMES[key], caption=caption, half=True)


def _shown(m: Manipulation) -> np.ndarray:
    """The parts that lead in the original, the changed or the target map, in the original's order."""
    sizes = [np.abs(m.maps[key].ravel()) for key in ("original", "changed", "target")]
    chosen = np.argsort(-np.max([size / (size.sum() or 1) for size in sizes], axis=0), kind="stable")[:_BARS]
    return chosen[np.argsort(-sizes[0][chosen], kind="stable")]


def _changes(m: Manipulation) -> Table:
    before, after = m.original.ravel(), m.input.ravel()
    moved = np.flatnonzero(before != after)
    listed = moved[np.argsort(-np.abs(after - before)[moved], kind="stable")[:12]]
    pairs = ((m.parts[i], (float(before[i]), float(after[i]))) for i in listed)
    rows = tuple(
        (label(part, 40), cell_text(old, column=part, beside=[new]), cell_text(new, column=part, beside=[old]))
        for part, (old, new) in pairs
    )
    caption = f"{count(len(moved), 'number')} of {len(before):,} changed."
    if len(moved) > len(listed):
        caption += " The largest changes are listed."
    return Table(rows, ("part", "original", "changed"), title="The two inputs", caption=caption)


def _measures(m: Manipulation) -> Iterator[Table]:
    captions = {
        "target": "Equal maps score 1, 1 and 0. Each map is first scaled to a peak of 1.",
        "original": "A smoothed explanation is compared with the smoothed original.",
    }
    for other, caption in captions.items():
        rows = []
        for key in (key for key in _NAMES if key in m.maps and key != "target"):
            smoothed = key.startswith("smoothed") and other == "original"
            pearson, ssim, mse = m.likeness(key, "smoothed original" if smoothed else other)
            rows.append((_NAMES[key], f"{pearson:.2f}", f"{ssim:.2f}", f"{mse:.3f}"))
        header = ("explanation", "Pearson", "SSIM", "MSE")
        yield Table(tuple(rows), header, title=f"Likeness to the {other}", caption=caption, half=True)


def _caption(m: Manipulation, key: str) -> str:
    if key == "target":
        return f"The explanation was to point at {m.towards}."
    if key not in m.changes or key == "original":
        return f"Answer: {_answer(m, 'original')}."
    return f"Answer: {_answer(m, key)}. The root mean square of the change is {_amount(m, m.changes[key][1])}."
