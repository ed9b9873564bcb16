"""What tuning changed in a language model's predictions."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from unmask.core.fields import freeze
from unmask.core.result import Result
from unmask.report.blocks import Bar, Bars, Block, Fold, Folds, Highlights, Page, Prose, Table
from unmask.report.text_runs import character_runs
from unmask.report.tokens import visible
from unmask.report.words import count, label, name, number, percent

if TYPE_CHECKING:
    import pandas as pd

_SHOWN, _PLACES = 12, 8
_NOISE = 1e-5  # nats: rounding in float32


@dataclass(frozen=True, eq=False, repr=False)
class Track:
    """Two models along one text. There is a place for each of `tokens`, and one more for what follows the text."""

    text: str
    #: The tokens that were predicted (all but the first, unless a start token leads), and their character ranges.
    tokens: tuple[str, ...]
    spans: np.ndarray
    #: At each place, KL(after || before) in nats.
    divergence: np.ndarray
    #: For each token, its log-probability after less that before.
    shift: np.ndarray
    #: At each place, 1 if the first choice changed; and the token that gained and that lost most probability, or "".
    flipped: np.ndarray
    promoted: tuple[str, ...]
    demoted: tuple[str, ...]
    #: (places, 4): the promoted token's probability before and after, then the demoted one's.
    chances: np.ndarray
    windows: int

    def __post_init__(self) -> None:
        freeze(self)
        object.__setattr__(self, "spans", self.spans.reshape(-1, 2))

    def __repr__(self) -> str:
        return f"<Track of {label(self.text, 40)!r}: {count(len(self.tokens), 'token')}>"


@dataclass(frozen=True, eq=False, repr=False)
class Difference(Result):
    """A `Track` for each text, and the tokens whose mean probability rose and fell most."""

    tracks: tuple[Track, ...]
    promoted: tuple[tuple[str, float], ...]
    demoted: tuple[tuple[str, float], ...]
    #: The most tokens that the models read at once.
    window: int
    before: str
    after: str

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(self.tracks, "it needs a text")
        for track in self.tracks:
            size = len(track.tokens)
            shapes = [
                array.shape for array in (track.spans, track.shift, track.divergence, track.flipped, track.chances)
            ]
            fits = shapes == [(size, 2), (size,), (size + 1,), (size + 1,), (size + 1, 4)]
            self._require(fits and len(track.promoted) == len(track.demoted) == size + 1, "a track's lengths differ")
            self._require(np.isfinite(track.divergence).all() and np.isfinite(track.chances).all(), "it must be finite")
            self._require(not size or track.spans.dtype.kind == "i", "spans must be whole numbers")

    @property
    def divergence(self) -> float:
        """The mean over all places, in nats."""
        return float(np.concatenate([track.divergence for track in self.tracks]).mean())

    @property
    def flipped(self) -> float:
        """The share of places where the first choice changed."""
        return float(np.concatenate([track.flipped for track in self.tracks]).mean())

    def __len__(self) -> int:
        return len(self.tracks)

    def __getitem__(self, index: int) -> Track:
        return self.tracks[index]

    def page(self) -> Page:
        peak = max(float(track.divergence.max()) for track in self.tracks)
        places = count(sum(len(track.divergence) for track in self.tracks), "place")
        subtitle = (
            f"The mean divergence is {number(self.divergence)} nats a token, over {count(len(self), 'text')}. "
            f"The first choice of token changed at {percent(self.flipped)} of {places}."
        )
        notes = ["Both models read the same given texts. On other texts, or on their own, they may differ elsewhere."]
        if long := sum(track.windows > 1 for track in self.tracks):
            notes.append(
                f"Longer than {self.window:,} tokens, and so read in windows that overlap by half: "
                f"{count(long, 'text')}. Later tokens there were predicted from at least half a window."
            )
        if not peak:
            notes.append("Training changes a model in place. If you meant to compare two, load the first again.")
        blocks = [*self._changes(peak)] if peak > _NOISE else []
        return Page(
            "What tuning changed" if blocks else f"The two models predict the same at all {places}",
            (*blocks, Prose(tuple(notes), title="Good to know")),
            f"{label(self.before)} → {label(self.after)}",
            subtitle,
        )

    def _changes(self, peak: float) -> Iterator[Block]:
        ranked = sorted(self.tracks, key=lambda track: -track.divergence.mean())[:_SHOWN]
        largest = [(track, i) for track in self.tracks for i in np.argsort(-track.divergence, kind="stable")[:_PLACES]]
        largest = sorted(largest, key=lambda pair: -pair[0].divergence[pair[1]])[:_PLACES]
        top, place = largest[0]
        lead = f"The largest change comes after {name(_context(top, place))}: "
        lead += f"{_describe_change(top.promoted[place], top.chances[place, :2])}, and "
        lead += f"{_describe_change(top.demoted[place], top.chances[place, 2:])}."
        yield Prose((lead,), lead=True)
        yield _highlights(
            ranked[0], peak, "Where the predictions changed most" if len(self) > 1 else "Where the predictions changed"
        )
        reach = (max((abs(change) for _, change in self.promoted + self.demoted), default=0.0),)
        for title, movers in (("Promoted", self.promoted), ("Demoted", self.demoted)):
            bars = tuple(
                Bar(visible(token), abs(change), number(100 * change, signed=True, digits=2))
                for token, change in movers
            )
            caption = "Change in mean probability, in percentage points. ␣ is a space."
            if bars:
                yield Bars(bars, reach=reach, title=f"{title} tokens", caption=caption, half=True)
        rows = [
            (
                label(_context(track, i)),
                _describe_change(track.promoted[i], track.chances[i, :2], verb=False),
                _describe_change(track.demoted[i], track.chances[i, 2:], verb=False),
            )
            for track, i in largest
            if track.divergence[i] > _NOISE
        ]
        yield Table(tuple(rows), ("After", "Promoted", "Demoted"), title="The largest changes")
        if ranked[1:]:
            folds = [
                Fold(label(track.text), f"{number(track.divergence.mean())} nats a token", (_highlights(track, peak),))
                for track in ranked[1:]
            ]
            caption = f"The {_SHOWN} texts that changed most are shown." if len(self) > _SHOWN else ""
            yield Folds(tuple(folds), title="Other texts", caption=caption)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each place. The last of each text has no token: it is what would follow."""
        import pandas as pd

        chances = ("promoted_before", "promoted_after", "demoted_before", "demoted_after")
        frames = [
            pd.DataFrame(
                {"text": index, "token": [*track.tokens, None], "divergence": track.divergence}
                | {"shift": [*track.shift, np.nan], "flipped": track.flipped > 0}
                | {"promoted": track.promoted, "demoted": track.demoted}
                | dict(zip(chances, track.chances.T, strict=True))
            )
            for index, track in enumerate(self.tracks)
        ]
        return pd.concat(frames, ignore_index=True)

    def __repr__(self) -> str:
        return f"<Difference of {label(self.before)} and {label(self.after)}: {number(self.divergence)} nats a token>"


def _describe_change(token: str, chances: np.ndarray, verb: bool = True) -> str:
    before, after = chances
    if verb:
        return f"{name(visible(token))} went from {percent(before)} to {percent(after)}"
    return f"{visible(token)} ({percent(before)} → {percent(after)})"


def _context(track: Track, place: int) -> str:
    end = track.spans[place, 0] if place < len(track.spans) else len(track.text)
    start = max(end - 40, track.text.find(" ", end - 40, end - 20) + 1) if end > 40 else 0
    context = f"…{track.text[start:end]}" if start else track.text[:end]
    return context.replace("\n", "↵") or "the start"


def _highlights(track: Track, peak: float, title: str = "") -> Highlights:
    text = track.text + " […]"
    spans = [*track.spans, (len(track.text) + 1, len(text))]
    values = np.zeros(len(text))
    for place in (order := np.argsort(track.divergence)):  # where tokens share a character, the larger wins
        values[slice(*spans[place])] = track.divergence[place]
    return Highlights(
        character_runs(text, values, int(spans[order[-1]][0])),
        peak,
        ("", "predictions differ"),
        "KL divergence, nats",
        title=title,
        caption="A token's colour shows how differently the two models would fill its place. […] is what comes next.",
    )
