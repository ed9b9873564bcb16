"""Attention patterns, and each head's previous-token, induction and duplicate-token scores."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from unmask.core.fields import Raster
from unmask.core.result import Result, data_frame
from unmask.report.blocks import HeatMap, Page, Piece, Prose, Table
from unmask.report.interactive import MOST_LINKED, Links, Tokens
from unmask.report.scales import shrink
from unmask.report.tokens import token
from unmask.report.words import count, label, percent, series

if TYPE_CHECKING:
    import pandas as pd

_JOBS = {"previous-token": "previous", "induction": "induction", "duplicate-token": "duplicate"}
_PAGE_LINKS = 920_000  # at four characters each
_FEWEST, _MOST = 6, 64  # links of one token in one view


@dataclass(frozen=True, eq=False, repr=False)
class Attention(Result):
    tokens: tuple[str, ...]
    layers: tuple[int, ...]
    #: (layers, heads + 1, tokens, kept): the positions that a token attends to most, and their weights, in order.
    #: The extra head is the layer's mean. All are kept unless the prompt is long.
    keys: Raster
    kept: Raster
    #: (layers, heads): on repeated random tokens, the attention to the token before, to the one that followed
    #: the earlier copy, and to that copy.
    previous: np.ndarray
    induction: np.ndarray
    duplicate: np.ndarray
    seed: int
    model: str

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_shape((len(self.layers), self.previous.shape[-1]), *_JOBS.values())
        self._require_shape(
            (len(self.layers), self.previous.shape[1] + 1, len(self.tokens), self.keys.shape[-1]), "keys", "kept"
        )
        inside = self.keys.dtype == np.uint16 and self.keys.max() < len(self.tokens) <= MOST_LINKED
        self._require(inside, "keys must be positions")

    @property
    def weights(self) -> np.ndarray:
        """(layers, heads, from, to). NaN stands for a weight that was too small to keep."""
        return _dense(self.keys[:, :-1], self.kept[:, :-1])

    @property
    def omitted(self) -> np.ndarray:
        """(layers, heads, tokens): the weight that was not kept."""
        return np.maximum(0, 1 - self.kept[:, :-1].sum(-1))

    @property
    def labels(self) -> dict[tuple[int, int], str]:
        """By (layer, head), the job of each head that gives it more than half of its attention."""
        return {(self.layers[row], head): job for job, row, head, _ in self._labelled()}

    def _labelled(self) -> list[tuple[str, int, int, float]]:
        scores = {job: getattr(self, field) for job, field in _JOBS.items()}
        return [
            (job, row, head, score[row, head])
            for job, score in scores.items()
            for row, head in sorted(np.argwhere(score > 0.5).tolist(), key=lambda place: -score[tuple(place)])
        ]

    def page(self) -> Page:
        labelled = self._labelled()
        counts = [count(n, f"{job} head") for job in _JOBS if (n := sum(kind == job for kind, *_ in labelled))]
        subtitle = f"Measured on repeated random tokens: {series(counts or ['no head with a simple job'])}."
        rows = tuple(
            (job, ", ".join(f"{self.layers[row]}.{head}\u00a0({score:.0%})" for _, row, head, score in members))
            for job in _JOBS
            if (members := [entry for entry in labelled if entry[0] == job])
        )
        caption = (
            "Layer.head, from 0, with the share of attention that goes to the job on random tokens said twice. "
            "An induction head looks at what followed the same token before; a duplicate-token head at that token."
        )
        jobs = [Table(rows, ("job", "heads"), title="Heads with a measured job", caption=caption, half=True)]
        caveat = Prose(("Attention shows where a head reads, not what the answer depends on; patch tests that.",))
        title = f"Attention in {count(self.previous.size, 'head')}, over {count(len(self.tokens), 'token')}"
        blocks = (self._links(), *(jobs if rows else []), self._last_token_table(), caveat)
        return Page(title, blocks, label(self.model, 100), subtitle)

    def _ranked_views(self) -> list[tuple[int, int]]:
        """Every view: first the labelled heads and the means, then heads that rest least on the first token."""
        heads, resting = self.previous.shape[1], (self.kept * (self.keys == 0)).sum((2, 3))
        labelled = [(row, head) for _, row, head, _ in self._labelled()]
        means = [(row, heads) for row in range(len(self.layers))]
        others = sorted(np.ndindex(self.previous.shape), key=lambda head_index: resting[head_index])
        return list(dict.fromkeys([*labelled[:1], *means, *labelled, *others]))

    def _links(self) -> Tokens:
        ranked, length, heads, labels = self._ranked_views(), len(self.tokens), self.previous.shape[1], self.labels
        most = min(self.keys.shape[-1], int(np.clip(_PAGE_LINKS // (len(ranked) * length), _FEWEST, _MOST)))
        shown = ranked[: _PAGE_LINKS // (most * length)]
        index = tuple(np.transpose(shown))
        targets, weights = self.keys[..., :most][index], self.kept[..., :most][index]
        views = []
        for row, head in shown:
            job = labels.get((self.layers[row], head))
            views.append(
                (str(self.layers[row]), "mean of all" if head == heads else f"{head} ({job})" if job else str(head))
            )
        caption = ""
        if most < length:
            missing = percent(max(0, 1 - float(weights.sum(-1).mean())))
            caption = (
                f"To stay small, the page has each token's {most} largest weights; on average {missing} is left out."
            )
        if len(shown) < len(ranked):
            caption += f" It leaves out {len(ranked) - len(shown):,} of {len(ranked):,} heads and means, "
            caption += "first the heads that attend most to the first token. Ask for fewer layers to see them."
        cells = shrink(np.nan_to_num(_dense(self.keys[shown[0]], self.kept[shown[0]])), (128, 128))
        name = "Layer {}, head {}".format(*views[0])
        still = HeatMap(cells, ("from", length), ("to", length), 1, ("", "attention"), "weight", title=name)
        order = tuple(sorted(range(len(shown)), key=lambda i: (shown[i][0], (shown[i][1] + 1) % (heads + 1))))
        pieces, title = tuple(map(Piece, self.tokens)), "What each token attends to"
        links = Links(("Layer", "Head"), tuple(views), order, targets, weights, still)
        return Tokens(pieces, links=links, title=title, caption=caption)

    def _last_token_table(self) -> Table:
        keys, kept = self.keys[:, :-1, -1], self.kept[:, :-1, -1]
        informative = np.where((keys > 0) & (keys < len(self.tokens) - 1), kept, 0) if len(self.tokens) > 2 else kept
        best = zip(*np.unravel_index(np.argsort(-informative, axis=None)[:5], kept.shape), strict=True)
        rows = tuple(
            (
                f"{self.layers[at[0]]}.{at[1]}",
                f"{token(self.tokens[keys[at]])} at {keys[at]}",
                percent(min(1, kept[at])),
            )
            for at in best
        )
        caption = "The largest weights, other than on itself and on the first token, where idle heads rest."
        title = f"Where {token(self.tokens[-1])}, the last token, looks"
        return Table(
            rows, ("head", "token", "weight"), title=title, caption=caption if len(self.tokens) > 2 else "", half=True
        )

    def to_frame(self) -> "pd.DataFrame":
        """A row for each head."""
        places, labels = [(layer, head) for layer in self.layers for head in range(self.previous.shape[1])], self.labels
        scores = {field: getattr(self, field).ravel() for field in _JOBS.values()}
        layer, head = zip(*places, strict=True)
        return data_frame(
            {"layer": layer, "head": head, "label": [labels.get(place, "") for place in places], **scores}
        )


def _dense(keys: np.ndarray, kept: np.ndarray) -> np.ndarray:
    length = keys.shape[-2]
    dense = np.broadcast_to(np.tril(np.full((length, length), np.nan, np.float32)), (*keys.shape[:-1], length)).copy()
    np.put_along_axis(dense, keys, kept, -1)
    return dense
