"""Show a Fooling."""

from collections.abc import Iterator

import numpy as np

from unmask.core.result import page_of
from unmask.report.blocks import AUDIENCES, Audience, Bar, Bars, Block, Page, Prose, Table, Verdict
from unmask.report.words import count, label, name, series
from unmask.workflows.explain.page import settings_table
from unmask.workflows.fooling.result import Effect, Fooling

_KINDS = {
    "LIME": "normal noise for measurements, and categories drawn at random",
    "LIME with noise in codes": "the same, with noise also in columns of few numbers",
    "SHAP": "a real row with most of its columns taken from a background row",
    "SHAP with k-means": "the same, with ten cluster centres as the background",
}
_LIMITS = (
    "The test cannot tell intent from accident. It finds only what these kinds of samples set off, in columns that "
    "account for 2% or more of how the answers vary. A model may be keyed to one background: pass your explainer's."
)
_BARS = 8


@page_of.register
def fooling_page(f: Fooling) -> Page:
    subtitle = f"Its answers for {count(f.rows, 'real row')} were compared with those for the explainers' samples."
    return Page("Whether the model fools LIME and SHAP", tuple(_blocks(f)), label(f.model, 100), subtitle)


def _blocks(f: Fooling) -> Iterator[Block]:
    hiding = [effect for effect in f.effects if effect.hidden and effect.part == f.hidden[0]]
    worst = min(hiding or f.effects, key=lambda effect: effect.interval[1], default=None)
    yield _verdict(f, worst)
    if worst:
        real, fake = f.reliance / f.reliance.sum(), f.responses[worst.samples]
        shown = np.argsort(-np.maximum(real, fake), kind="stable")[:_BARS]
        shown = shown[np.maximum(real, fake)[shown] >= 0.005]
        shown = shown[np.argsort(-real[shown], kind="stable")]
        views = (
            (real, "What moves it on real rows", "By a stand-in that was fitted to the model's answers for real rows."),
            (fake, f"On the samples of {label(worst.samples)}", "By swapping values among the samples."),
        )
        for shares, title, caption in views:
            bars = tuple(Bar(label(f.parts[i], 40), float(shares[i]), f"{shares[i]:.0%}") for i in shown)
            yield Bars(bars, reach=(float(max(real.max(), fake.max())),), title=title, caption=caption, half=True)
        yield from _effects(f)
    kinds = tuple((label(kind), _KINDS.get(kind, "")) for kind in f.responses)
    yield Table(kinds, title="The samples", audience="expert", half=True)
    watched = "the output" if f.target is None else str(f.target)
    yield settings_table([("watched", watched), ("stand-in's R²", f.fit), ("calls", f.calls), ("seed", str(f.seed))])
    yield Prose((_LIMITS, *f.notes), title="Good to know")


def _verdict(f: Fooling, worst: Effect | None) -> Verdict:
    if worst is None:
        reason = "No column has a clear effect on the answers for these rows. Pass more rows, and more varied ones."
        return Verdict("unknown", "Inconclusive", reason if f.responses else "The model answered none of the samples.")
    left = f"{_share(worst.left)} of that effect is left on the samples of {label(worst.samples)}"
    if f.verdict == "two-faced":
        fake = f.responses[worst.samples]
        decoys = [name(f.parts[i]) for i in np.argsort(-fake)[:3] if fake[i] > max(0.15, 5 * f.reliance[i])]
        instead = f" There it follows {series(decoys)} instead." if decoys else ""
        fooled = series(list(dict.fromkeys(label(kind).split()[0] for kind in f.fooled)))
        reason = (
            f"The model leans on {name(worst.part)} for real rows, but {left}.{instead} Do not trust {fooled} on it."
        )
        return Verdict("bad", f"The model hides {series([name(part) for part in f.hidden])}", reason)
    if worst.lookup:
        reason = (
            f"The model leans on {name(worst.part)} for real rows, but {left}. An attack does this, but so does an "
            "honest model that looks up codes or joins conditions, as in sex == 0 and age < 40. Either way, these "
            "samples understate the column. If any columns hold codes, pass them to the explainer and to this test "
            "as categories."
        )
        return Verdict("unknown", "Cannot tell an attack from a lookup", reason)
    weakest = min(f.effects, key=lambda effect: effect.left)
    lowest = f"{_share(weakest.left)}, for {name(weakest.part)} on the samples of {label(weakest.samples)}"
    if f.verdict == "inconclusive":
        reason = f"The least that is left of a column's effect is {lowest}, but that is uncertain. More rows may tell."
        return Verdict("unknown", "Inconclusive", reason)
    reason = f"Each column that matters on real rows keeps most of its effect on the samples. The least is {lowest}."
    return Verdict("good", "No sign of a second face", reason)


def _share(value: float) -> str:
    return f"{round(100 * value)}%"


def _cell(effect: Effect, audience: Audience) -> str:
    text = _share(effect.left)
    if audience == "expert":
        text += f" ({' to '.join(map(_share, effect.interval))})"
    if effect.lookup:
        return f"{text}, may be a lookup"
    return f"{text}, hidden" if effect.hidden else text


def _effects(f: Fooling) -> Iterator[Table]:
    tested = dict.fromkeys(effect.part for effect in f.effects)
    header = ("column", *map(label, f.responses))
    caption = (
        "100% is the effect on real rows. A column is hidden when its whole 99% interval lies under 50%, "
        "unless a lookup of codes could be the cause. A real value is swapped in here, which may make a sample look "
        "real again, so more can be left than the chart shows."
    )
    for audience in AUDIENCES:
        cells = {(effect.part, effect.samples): _cell(effect, audience) for effect in f.effects}
        rows = tuple(
            (label(part, 40), *(cells.get((part, kind), "unclear") for kind in f.responses)) for part in tested
        )
        yield Table(rows, header, title="How much of each effect is left", caption=caption, audience=audience)
