"""Models that give class scores: to a pair of texts, or to each word of one."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import regex
import torch

from unmask.core.errors import InputError, listing
from unmask.core.model import Label, Model
from unmask.core.protocols import Decoding, Differentiable
from unmask.core.tokens import EncodedText
from unmask.models.huggingface.encoding import TextEncoder
from unmask.models.huggingface.tasks.bound import BoundTask, places

_OUTSIDE = "O"
_ONE_WORD = regex.compile(r"(?:(?![\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}])[\p{L}\p{N}\p{M}]){2}")


class _Entity(NamedTuple):
    text: str
    label: str
    score: float
    units: list[list[int]]
    tags: tuple[int, ...]


class PairClassification(BoundTask):
    description = "scores a pair of texts"

    def __init__(self, handle: Model, encoder: TextEncoder, encoded: EncodedText) -> None:
        super().__init__(handle, encoder, encoded)
        self.direct_call = handle.direct_call

    def set_target(self, target: Any) -> Label | None:
        self.notes = ("The model read the two texts as one pair. They are shown with an empty line between them.",)
        return target

    def forward(self, ids: torch.Tensor, kept: np.ndarray) -> torch.Tensor:
        return self.network.forward(self.inputs(ids, kept))

    def _token_function(self, forward: Any) -> Differentiable:
        return self.encoder.classifier_function(forward, self.encoded.ids)

    def answer_fields(self) -> dict[str, Any]:
        return {}


class TokenClassification(BoundTask, Decoding):
    """One word's label, with classes named "word: label"; or an entity of a pipeline that groups tokens into them.

    A label is read from a *unit* of tokens: a word's first or, as the pipeline may ask, their mean or the surest.
    """

    description = "labels each word of a text"
    _strategy = "none"
    #: The number of tokens in each unit of the `anchors`.
    _sizes: tuple[int, ...] = (1,)
    #: For an entity, the tag of each unit.
    _tags: tuple[int, ...] = ()

    def set_target(self, target: Any) -> Label | None:
        options = self.pipeline_call.postprocess_options if self.pipeline_call else {}
        self._strategy = getattr(options.get("aggregation_strategy"), "value", "none")
        with torch.no_grad():
            logits = self.network.forward(self.inputs(*self.untouched())).cpu()
        tags = [str(tag) for tag in self.labels or range(logits.shape[2])]
        units = self._units()
        table = np.array([self._pooled(logits[:, unit].double())[0].softmax(-1).numpy() for unit in units])
        entities = self._entities(units, table, tags)
        if self._strategy != "none" and (name := _entity_named(target, entities)):
            others = [other for other in entities if other != name and target is None]
            return self._target_entity(name, entities[name], others)
        rows = {token: row for row, unit in enumerate(units) for token in unit}
        words = {word: rows[token] for word, token in self._first_tokens().items()}
        probabilities, ignored = (
            {word: table[row] for word, row in words.items()},
            options.get("ignore_labels", [_OUTSIDE]),
        )
        labelled = {
            word: f"{word}: {tag}" for word, row in probabilities.items() if (tag := tags[row.argmax()]) not in ignored
        }
        word, tag = (
            (next(iter(labelled or words)), None) if target is None else _parse_target(str(target), probabilities, tags)
        )
        self._set_anchors(
            word, [units[words[word]]], [labelled[other] for other in labelled if other != word and target is None]
        )
        self.labels = tuple(f"{word}: {tag}" for tag in tags)
        if self.foil is not None and not str(self.foil).startswith(f"{word}: "):
            self.foil = f"{word}: {self.foil}"
        return None if tag is None else f"{word}: {tag}"

    def _target_entity(self, name: str, entity: _Entity, others: list[str]) -> str:
        if self.foil is not None:
            raise InputError("An entity has no other labels to be a foil. Pass (pipeline.model, pipeline.tokenizer).")
        self._set_anchors(entity.text, entity.units, others)
        self._tags, self.labels, self.output = entity.tags, (name, "other"), "logits"
        self.decide = lambda batch: [name] * len(batch)  # the likeliest of many tags may have less than half
        return name

    def _set_anchors(self, text: str, units: list[list[int]], others: list[str]) -> None:
        units = [unit[:1] for unit in units] if self._strategy == "first" else units
        self.anchors, self._sizes = [token for unit in units for token in unit], tuple(map(len, units))
        self.notes = (f"The label is read at {text!r}, so removing that leaves {self.blank} in its place.",)
        if others:
            self.notes += (f"The model also answered {listing(others)}. Make one the target to explain it.",)

    def _units(self) -> list[list[int]]:
        """Each token by itself, unless the pipeline labels whole words."""
        given, added = self.encoded, self.encoded.sides < 0
        if self.pipeline_call is None or self._strategy in ("none", "simple"):
            return [[token] for token in np.flatnonzero(~added).tolist()]
        strategy, units = self.pipeline_call.postprocess_options["aggregation_strategy"], list[list[int]]()
        gather = self.pipeline_call.pipeline.gather_pre_entities
        for token in gather(given.text, given.ids, np.zeros(len(added)), given.spans.tolist(), added, strategy):
            if not (units and token["is_subword"]):
                units.append([])
            units[-1].append(token["index"])
        return units

    def _pooled(self, logits: torch.Tensor) -> torch.Tensor:
        """From one unit's (inputs, tokens, tags) logits to its own (inputs, tags)."""
        if self._strategy == "average":
            return logits.log_softmax(-1).logsumexp(1)
        if self._strategy == "max":
            return logits[range(len(logits)), logits.softmax(-1).amax(-1).argmax(1)]
        return logits[:, 0]

    def _entities(self, units: list[list[int]], table: np.ndarray, tags: list[str]) -> dict[str, _Entity]:
        """The pipeline's entities, by name. Each must have the label and the score that `table` gives its units."""
        if self.pipeline_call is None:
            return {}
        answer, spans, entities = self.pipeline_call.pipeline(self.encoded.text), self.encoded.spans, []
        tolerance = self.pipeline_call.tolerance
        ends = np.array([(spans[unit[0], 0], spans[unit[-1], 1]) for unit in units])
        try:
            for entity in answer:
                start, end, label = entity["start"], entity["end"], entity.get("entity_group") or entity["entity"]
                within = (ends[:, 0] >= start) & (ends[:, 1] <= end) & (ends[:, 0] < ends[:, 1])
                rows = np.flatnonzero([unit[0] == entity["index"] for unit in units] if "index" in entity else within)
                best = table[rows].argmax(axis=1).tolist()
                if not len(rows):  # a special token in the text
                    continue
                score, tag = table[rows].max(axis=1).mean(), tags[best[0]]
                if label not in (tag, tag.split("-", 1)[-1]) or abs(score - entity["score"]) > tolerance:
                    raise self.pipeline_call.mismatch(entity, f"{tag!r} at {score:.6g}")
                text = self.encoded.text[start:end].strip()
                entities.append(_Entity(text, label, score, [units[row] for row in rows], tuple(best)))
        except (LookupError, TypeError, AttributeError):
            raise self.pipeline_call.mismatch(answer, "a label and a score for each token") from None
        names = _numbered([entity.text for entity in entities])
        return {f"{name}: {entity.label}": entity for name, entity in zip(names, entities, strict=True)}

    def _first_tokens(self) -> dict[str, int]:
        """Each word that the model reads. One that repeats is numbered: "Paris#2"."""
        text, words = self.encoded.text, list[list[int]]()
        for token, (start, end) in enumerate(self.encoded.spans.tolist()):
            last = words[-1][1] if words else -1
            if start < end and (start < last or (start == last and _ONE_WORD.match(text, pos=start - 1))):
                words[-1][1] = max(end, last)
            elif text[start:end].strip():
                words.append([start, end, token])
        names = _numbered([text[start:end].strip() for start, end, _ in words])
        return dict(zip(names, (token for *_, token in words), strict=True))

    def forward(self, ids: torch.Tensor, kept: np.ndarray) -> torch.Tensor:
        return self.network.forward(self.inputs(ids, kept))[places(kept, self.anchors)]

    def _unit_logits(self, logits: torch.Tensor) -> torch.Tensor:
        return torch.stack([self._pooled(unit) for unit in logits.split(self._sizes, 1)], 1)

    def gives_answer(self, batch: Any) -> np.ndarray:
        tags = self.read_logits([self.encoded.ids, *batch], lambda logits: self._unit_logits(logits).argmax(-1))
        return (tags[1:] == tags[0]).all(axis=1)

    def head(self, logits: torch.Tensor, modified_backward: bool) -> torch.Tensor:
        """An entity's score is the mean probability of its units' tags."""
        pooled = self._unit_logits(logits)
        if not self._tags:
            return pooled[:, 0]
        chosen = torch.zeros_like(pooled[0], dtype=torch.bool)
        chosen[range(len(self._tags)), self._tags] = True
        log_probabilities = pooled.log_softmax(-1)
        return torch.stack([log_probabilities[:, mask].logsumexp(1) for mask in (chosen, ~chosen)], 1)


def _numbered(names: list[str]) -> list[str]:
    uses, seen, numbered = Counter(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        numbered.append(f"{name}#{seen[name]}" if uses[name] > 1 else name)
    return numbered


def _entity_named(target: Any, entities: dict[str, _Entity]) -> str | None:
    """By default the first. A label alone goes to the entity that is likeliest to have it."""
    if target is None:
        return next(iter(entities), None)
    wanted = str(target).strip().casefold()
    for name, entity in entities.items():
        if wanted in map(str.casefold, (name, name.removesuffix(f": {entity.label}"), entity.text)):
            return name
    labelled = (name for name, entity in entities.items() if entity.label.casefold() == wanted)
    return max(labelled, key=lambda name: entities[name].score, default=None)


def _parse_target(target: str, probabilities: dict[str, np.ndarray], tags: list[str]) -> tuple[str, str | None]:
    """The word and the label that a target names. A label alone goes to the word that is likeliest to have it."""

    def among(wanted: str, names: Any) -> str | None:
        forms = (wanted.strip(), f"{wanted.strip()}#1")
        return next((name for fold in (str, str.casefold) for name in names if fold(name) in map(fold, forms)), None)

    if word := among(target, probabilities):
        return word, None
    if tag := among(target, tags):
        column = tags.index(tag)
        return max(probabilities, key=lambda word: probabilities[word][column]), tag
    for place in (place for place, character in enumerate(target) if character == ":"):
        if (word := among(target[:place], probabilities)) and (tag := among(target[place + 1 :], tags)):
            return word, tag
    raise InputError(
        f"The target {target[:60]!r} is not one word of the text ({listing(probabilities)}), a label "
        f"({listing(tags)}), or both, as in {f'{next(iter(probabilities))}: {tags[-1]}'!r}."
    )
