"""The parts of several inputs, one after another."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from unmask.core.errors import InputError, ModelError
from unmask.core.parts import Parts
from unmask.core.protocols import Comparing
from unmask.core.tokens import SEPARATOR
from unmask.inputs.image.region_names import region_names
from unmask.inputs.text.parts import SpanParts

_NAMES = ("first image", "second image", "foil")


class JoinedParts(Parts):
    """A batch is a tuple. For each input it has a batch of distinct variants, each row's position in that, and the
    embedding of the whole input."""

    def __init__(self, model: Comparing, pieces: Sequence[Parts]) -> None:
        self._model, self._pieces, first = model, pieces, pieces[0]
        #: The position of each input's first part, and then the number of parts.
        self._starts = np.cumsum([0, *(len(piece.labels) for piece in pieces)])
        self.labels = tuple(label for piece in pieces for label in piece.labels)
        self.unit, self.removal, self.references = first.unit, first.removal, first.references
        self.ordered, self.always_sampled = first.ordered, first.always_sampled
        self.cost, self.elements = sum(piece.cost for piece in pieces), max(piece.elements for piece in pieces)
        self.calls = 1 + sum(piece.calls for piece in pieces)
        self.notes = tuple(dict.fromkeys(note for piece in pieces for note in piece.notes))

    @cached_property
    def _embeddings(self) -> list[np.ndarray]:
        return [self._model.embed(piece.original(), 1) for piece in self._pieces]

    def original(self) -> Any:
        return tuple((piece.original(), np.zeros(1, int), self._embeddings[i]) for i, piece in enumerate(self._pieces))

    def build(self, masks: np.ndarray, references: np.ndarray) -> Any:
        batch = []
        for piece, own, whole in zip(self._pieces, np.hsplit(masks, self._starts[1:-1]), self._embeddings, strict=True):
            _, rows, back = np.unique(np.c_[own, references], axis=0, return_index=True, return_inverse=True)
            batch.append((piece.build(own[rows], references[rows]), back.ravel(), whole))
        return tuple(batch)

    def pool(self, scores: np.ndarray, spans: np.ndarray | None) -> np.ndarray:
        raise ModelError("The similarity of this pair has no gradients.")


class JoinedTexts(JoinedParts, SpanParts):
    def __init__(self, model: Comparing, pieces: Sequence[Parts]) -> None:
        super().__init__(model, pieces)
        texts, self._spans, self._unseen, start = [], list[tuple[int, int]](), None, 0
        for fields in (piece.describe() for piece in pieces):
            texts.append(fields["text"])
            self._spans += [(start + a, start + b) for a, b in fields["spans"]]
            self._unseen = tuple(start + end for end in fields["unseen"]) if fields["unseen"] else self._unseen
            start += len(fields["text"]) + len(SEPARATOR)
        self._text = SEPARATOR.join(texts)
        self.notes += ("The texts are shown in order, any foil last, with an empty line between them.",)

    def describe(self) -> dict[str, Any]:
        return {"text": self._text, "spans": tuple(self._spans), "unseen": self._unseen}


class JoinedImages(JoinedParts):
    """Shown side by side, each enlarged to the height of the tallest."""

    def __init__(self, model: Comparing, pieces: Sequence[Parts]) -> None:
        super().__init__(model, pieces)
        described = [piece.describe() for piece in pieces]
        shapes = [fields["regions"].shape for fields in described]
        tallest = max(height for height, _ in shapes)
        #: For each image, the row and the column of its own that each of those shown repeats.
        self._shown = [
            [np.arange(length * tallest // shape[0]) * shape[0] // tallest for length in shape] for shape in shapes
        ]
        pictures, regions, labels = [], [], list[str]()
        for fields, shown, start, name in zip(described, self._shown, self._starts, _NAMES, strict=False):
            numbers = range(start + 1, start + int(fields["regions"].max()) + 2)
            names = region_names(fields["picture"], fields["regions"].astype(int), numbers)
            labels += [label.replace(" (", f" of the {name} (") for label in names]
            pictures.append(fields["picture"][np.ix_(*shown)])
            regions.append(start + fields["regions"][np.ix_(*shown)].astype(int))
        self.labels, self._picture, self._regions = tuple(labels), np.hstack(pictures), np.hstack(regions)
        self.notes += ("The images are shown side by side in order, any foil last.",)

    def cut(self, regions: Any) -> list[np.ndarray]:
        """Segments that are laid over the images side by side, as those of each image."""
        if np.shape(regions) != self._regions.shape:
            raise InputError(
                f"The segments must have the shape of the images and any foil side by side, {self._regions.shape}."
            )
        edges = np.cumsum([len(columns) for _, columns in self._shown])[:-1]
        return [
            own[np.ix_(*(np.unique(axis, return_index=True)[1] for axis in shown))]
            for own, shown in zip(np.hsplit(np.asarray(regions), edges), self._shown, strict=True)
        ]

    @cached_property
    def positions(self) -> np.ndarray:
        """The images lie far apart, so that a group of regions is first halved between them."""
        step = np.array([0, 4 * self._regions.shape[1]])
        return np.vstack([piece.positions + i * step for i, piece in enumerate(self._pieces)])

    def describe(self) -> dict[str, Any]:
        return {"picture": self._picture, "regions": self._regions.astype(np.uint16)}

    def place(self, values: np.ndarray, elements: np.ndarray | None) -> dict[str, Any]:
        return {"heatmap": (values / np.bincount(self._regions.ravel()))[self._regions].astype(np.float32)}
