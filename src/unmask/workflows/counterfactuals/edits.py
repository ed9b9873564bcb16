"""A text, picture or array as a space to search: each part stays, goes, or, if it is a word, gives way to another."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from copy import copy
from itertools import pairwise
from typing import Any, cast

import numpy as np

from unmask.core.errors import InputError
from unmask.core.model import Model
from unmask.core.protocols import Generative, on_gpu
from unmask.inputs.image.parts import ImageParts
from unmask.inputs.kinds import make_parts
from unmask.inputs.text import splitting
from unmask.inputs.text.parts import TextParts
from unmask.workflows.counterfactuals.result import Change
from unmask.workflows.counterfactuals.space import Domain, Space

MAX_PARTS = 10_000
_SWAPS = 4  # for one word, from the data
_TAIL = 4000  # characters past the model's window that a deletion might pull into it
_OPPOSITES = (
    "good/bad better/worse best/worst great/awful excellent/terrible wonderful/dreadful love/hate loved/hated "
    "loves/hates liked/disliked happy/sad beautiful/ugly interesting/boring exciting/dull funny/unfunny smart/stupid "
    "clever/silly fresh/stale strong/weak easy/hard fast/slow cheap/expensive clean/dirty friendly/rude safe/unsafe "
    "right/wrong true/false always/never more/less most/least high/low large/small early/late success/failure "
    "win/lose rise/fall positive/negative pleasant/unpleasant helpful/unhelpful useful/useless well/badly yes/no"
)


class Edits:
    def __init__(self, model: Model, x: Any, data: Any, fill: Any, unit: Any, swaps: Any, most: int | None) -> None:
        if isinstance(model, Generative):
            raise InputError(
                f"{model.name} continues a text, and has no class to change. Pass a function from a list of "
                "texts to the probability of the answer that you care about."
            )
        if model.input_kind == "graph":
            raise InputError(
                f"{model.name} reads graphs, and counterfactuals are for rows, texts, pictures and arrays. "
                'unmask.explain with method="occlusion" shows what deleting each edge does.'
            )
        if isinstance(unit, str) and unit == "token":
            raise InputError('A text without some tokens cannot be written down. Use parts="word".')
        texts = (isinstance(x, str) and model.input_kind != "image") or model.input_kind == "text"
        self.parts = parts = make_parts(model, x, fill if texts or fill is not None else data, unit)
        if len(parts.labels) > MAX_PARTS:
            raise InputError(
                f"The input has {len(parts.labels):,} {parts.unit}s; the limit is {MAX_PARTS:,}. Choose larger parts."
                + " If it is a picture, pass it as a PIL image, and the model as (model, preprocess)."
                * (parts.unit == "element")
            )
        self.notes, self._facts = parts.notes, parts.describe()
        self.swaps: list[list[str]] = [[] for _ in parts.labels]
        self._head, self._tail, sizes = "", "", np.ones(len(parts.labels))
        if isinstance(parts, TextParts):
            self._head, self._tail = self._facts["text"][: parts.seen[0]], self._facts["text"][parts.seen[1] :]
            self.swaps = _swaps(parts.labels, swaps, data) if parts.unit == "word" else self.swaps
        elif swaps:
            raise InputError("Swaps replace the words of a text. Drop them for this input.")
        if isinstance(parts, ImageParts):
            sizes = np.bincount(self._facts["regions"].ravel()) / self._facts["regions"].size
        if self._head or self._tail:
            self.notes += ("The text is longer than the model's window. Only the words inside it were changed.",)
        if parts.references > 1:
            self.notes += (f"Of the {parts.references:,} examples, only the first fills a removed {parts.unit}.",)
        domains = [
            Domain(size * (np.arange(2 + len(own)) > 0), np.arange(1, 2 + len(own)))
            for size, own in zip(sizes, self.swaps, strict=True)
        ]
        self.space = Space(domains, self._build, parts.most_at_once(on_gpu(model)), most, 0.0)
        self.original = [self._facts["text"]] if isinstance(parts, TextParts) else parts.original()

    def _texts(self, rows: np.ndarray, head: str, tail: str) -> list[str]:
        texts, reworded = [], copy(cast(TextParts, self.parts))
        for row in rows:
            words = list(self.parts.labels)
            for place in np.flatnonzero(row > 1):
                words[place] = self.swaps[place][row[place] - 2]
            reworded.labels = tuple(words)
            texts.append(head + reworded.join(row != 1) + tail)
        return texts

    def _build(self, rows: np.ndarray) -> Any:
        if isinstance(self.parts, TextParts):
            return self._texts(rows, self._head[-_TAIL:], self._tail[:_TAIL])
        batch = self.parts.build(rows == 0, np.zeros(len(rows), int))
        if (
            not isinstance(self.parts, ImageParts)
            or isinstance(batch, list)
            or (view := self.parts.view).colours is None
        ):
            return batch
        planes = np.array([view.to_planes(array) for array in np.asarray(batch)])
        for own, row, array in zip(planes, rows, batch, strict=True):  # fill in colours that a picture can show
            gone, (matrix, black) = (row > 0)[self._facts["regions"]], view.colours
            own[:, gone] = (view.picture_of(array)[gone][:, : matrix.shape[1]] / 255 @ matrix.T + black).T.round(
                0 if planes.dtype.kind != "f" else 12
            )
        return view.batch(planes)

    def final(self, rows: np.ndarray) -> Any:
        return self._texts(rows, self._head, self._tail) if isinstance(self.parts, TextParts) else self._build(rows)

    def option(self, row: np.ndarray) -> dict[str, Any]:
        changes = []
        for place in np.flatnonzero(row).tolist():
            name, after = self.parts.labels[place], self.swaps[place][row[place] - 2] if row[place] > 1 else None
            changes.append(Change(name, name, after, float(self.space.domains[place].costs[1]), place))
        own = self.final(row[None])[0]
        if isinstance(self.parts, TextParts):
            return {"changes": changes, "text": own}
        if isinstance(self.parts, ImageParts):
            return {"changes": changes, "picture": self.parts.view.picture_of(own)}
        return {"changes": changes, "array": np.array(own.tolist()) + 0}

    def describe(self) -> dict[str, Any]:
        form = "text" if isinstance(self.parts, TextParts) else "image" if "picture" in self._facts else "array"
        own = {name: self._facts[name] for name in ("text", "spans", "picture", "regions") if name in self._facts}
        return own | {"form": form, "unit": self.parts.unit, "removal": self.parts.removal}


def _swaps(words: tuple[str, ...], given: Any, data: Any) -> list[list[str]]:
    """Each word's stand-ins: those given, or else its opposite and words that the data has in the same setting."""
    folded = [word.casefold() for word in words]
    table: dict[str, list[Any]] = {}
    if given is None:
        for first, second in (pair.split("/") for pair in _OPPOSITES.split()):
            table |= {first: [second], second: [first]}
    elif isinstance(given, Mapping):
        for word, own in given.items():
            table[str(word).casefold()] = list(own) if isinstance(own, list | tuple) else [own]
    if (given and not table) or not all(isinstance(new, str) and new.strip() for own in table.values() for new in own):
        raise InputError('swaps is a dict from a word to the words that may replace it: {"cheap": ["costly"]}.')
    fitting = _fitting(folded, data) if given is None and data is not None else [[] for _ in words]
    found = []
    for word, key, more in zip(words, folded, fitting, strict=True):
        own = [new for new in dict.fromkeys(table.get(key, []) + more) if new.casefold() != key]
        found.append([new[0].upper() + new[1:] if word[0].isupper() else new for new in own])
    return found


def _fitting(words: list[str], data: Any) -> list[list[str]]:
    """Words that the data has both after this word's left neighbour and before its right one."""
    listed = isinstance(data, Iterable) and not isinstance(data, str) and getattr(data, "ndim", 1) == 1
    texts: list[Any] = list(data) if listed else [None]
    if not all(isinstance(text, str) for text in texts):
        raise InputError("For a text, data is a list of other texts, from which words to swap in are taken.")
    after: dict[str, Counter[str]] = defaultdict(Counter)
    before: dict[str, Counter[str]] = defaultdict(Counter)
    room = 500_000  # characters that are read
    for text in texts:
        text = text[:room].casefold()
        for left, right in pairwise(["", *(text[start:end] for start, end in splitting.words(text)), ""]):
            after[left][right] += 1
            before[right][left] += 1
        if (room := room - len(text)) <= 0:
            break
    return [
        [new for new, _ in (after[left] & before[right]).most_common(20) if new.isalpha()][: _SWAPS * word.isalpha()]
        for left, word, right in zip(["", *words], words, [*words[1:], ""], strict=False)
    ]
