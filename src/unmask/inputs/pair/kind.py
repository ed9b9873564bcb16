"""Pairs of texts or of images, for a model that compares their embeddings."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from unmask.core.errors import InputError
from unmask.core.model import Model
from unmask.core.parts import Parts
from unmask.core.protocols import Comparing, capability
from unmask.core.tokens import PAIR_KEYS
from unmask.inputs.base import InputKind, Perturbed
from unmask.inputs.edits import Edits
from unmask.inputs.image.kind import KIND as IMAGES
from unmask.inputs.pair.parts import JoinedImages, JoinedTexts
from unmask.inputs.text.parts import text_parts


class PairKind(InputKind):
    name = "pair"

    def recognizes(self, model: Model, x: Any, background: Any, unit: Any) -> bool:
        return isinstance(model, Comparing)

    def split(self, model: Model, x: Any, background: Any, unit: Any) -> Parts:
        comparing = capability(model, Comparing)
        embedder = comparing.embedder
        if isinstance(x, Mapping):
            x = next(([x[key] for key in keys] for keys in PAIR_KEYS if set(keys) == set(x)), x)
        if not isinstance(x, tuple | list) or len(x) != 2:
            raise InputError(
                f"{model.name} gives embeddings, so what is explained is the similarity of two inputs. Pass a pair, or "
                "give explain a second image with --pair, or --text twice."
            )
        items = [*x, *([] if model.foil is None else [model.foil])]
        if all(IMAGES.recognizes(embedder, item, background, unit) for item in items):
            if np.ndim(unit) < 2:
                return JoinedImages(comparing, [IMAGES.split(embedder, item, background, unit) for item in items])
            segments = JoinedImages(comparing, [IMAGES.split(embedder, item, background, 1) for item in items]).cut(
                unit
            )
            pieces = zip(items, segments, strict=True)
            return JoinedImages(comparing, [IMAGES.split(embedder, item, background, own) for item, own in pieces])
        if all(isinstance(item, str) for item in items):
            return JoinedTexts(comparing, [text_parts(embedder, item, background, unit) for item in items])
        raise InputError("The pair and any foil must be all texts, or all images: PIL images or their Paths.")

    def make_edits(self, model: Model, x: Any, data: Any, fill: Any, unit: Any, swaps: Any) -> Edits:
        raise InputError("Counterfactuals take one input. Pass a function that holds the other of the pair fixed.")

    def perturb(
        self, model: Model, x: Any, parts: Parts, background: Any, unit: Any, rng: np.random.Generator
    ) -> Perturbed | None:
        return None


KIND = PairKind()
