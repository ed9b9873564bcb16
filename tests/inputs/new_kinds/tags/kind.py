"""Everything that explain, explain_many, compare, counterfactuals and audit need to know about a frozenset of tags."""

from functools import partial

import numpy as np

from unmask.core.parts import Parts
from unmask.inputs.base import InputKind
from unmask.inputs.dataset import Cue, Dataset
from unmask.inputs.sequences import join_with_training
from unmask.numerics.association import best_range


class TagParts(Parts):
    unit, removal, cost = "tag", "left out of the set", 1e4

    def __init__(self, tags):
        self.labels = tuple(sorted(tags))

    def original(self):
        return [frozenset(self.labels)]

    def build(self, masks, references):
        return [frozenset(np.array(self.labels)[mask].tolist()) for mask in masks]

    def pool(self, scores, spans):
        return scores

    def describe(self):
        return {}


class TagDataset(Dataset):
    unit = "tag set"

    def __init__(self, sets, size):
        self.sets, self.size, self.tags = sets, size, sorted(frozenset().union(*sets))

    def __len__(self):
        return len(self.sets)

    def take(self, rows):
        return [self.sets[row] for row in rows]

    def has(self, tag, rows):
        return np.array([tag in tags for tags in self.take(rows)])

    def copy_from_donors(self, tag, rows, donors):
        return [tags - {tag} | donor & {tag} for tags, donor in zip(self.take(rows), self.take(donors), strict=True)]

    def cues(self, rows, labels, classes):
        cues = []
        for tag in self.tags:
            best = best_range(self.has(tag, rows).astype(float), labels, classes)
            label = int(np.bincount(labels[self.has(tag, rows)]).argmax())
            edit = partial(self.copy_from_donors, tag)
            cues.append(Cue(tag, f"the tag {tag}", label, best.strength, partial(self.has, tag), edit, edit))
        return cues

    def near_duplicates(self, rng):
        training = {tags: row for row, tags in enumerate(self.sets) if row >= self.size}
        return np.arange(self.size), np.array([training.get(tags, -1) for tags in self.sets[: self.size]]), 0.0

    def features(self, rows):
        return np.column_stack([self.has(tag, rows) for tag in self.tags]).astype(float), "the tags"

    def show(self, first, second=None):
        return " ".join(sorted(first[0])), " ".join(sorted(second[0])) if second else "", None


class TagKind(InputKind):
    name = "tags"

    def recognizes(self, model, x, background, unit):
        return isinstance(x, frozenset)

    def split(self, model, x, background, unit):
        return TagParts(x)

    def make_dataset(self, model, inputs, train, rng):
        return TagDataset(*join_with_training(model, inputs, train))


KIND = TagKind()
