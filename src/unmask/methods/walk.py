"""One order in which parts arrive, scored only as finely as it is asked to be."""

import numpy as np

from unmask.core.question import Question

_CELLS = 2**22  # of masks, laid out at once


class Walk:
    """From the input that keeps `start`, the parts `arriving` are added a group at a time.

    It begins as one group, and to split a group takes one call. The groups' gains always add up to the whole walk's.
    With `rng`, either half of a group may come first; without, they keep the order of their positions.
    """

    def __init__(
        self,
        question: Question,
        start: np.ndarray,
        arriving: np.ndarray,
        reference: int = 0,
        rng: np.random.Generator | None = None,
    ) -> None:
        self._question, self._start, self._reference, self._rng = question, start, reference, rng
        self.order = np.flatnonzero(arriving & question.parts.differs(np.array([reference]))[0])
        #: Group i is order[bounds[i] : bounds[i + 1]].
        self.bounds = np.unique([0, len(self.order)])
        self._scores = self._score(self.bounds)

    @property
    def gains(self) -> np.ndarray:
        return self._scores[1:] - self._scores[:-1]

    @property
    def sizes(self) -> np.ndarray:
        return self.bounds[1:] - self.bounds[:-1]

    def members(self, group: int) -> np.ndarray:
        return self.order[self.bounds[group] : self.bounds[group + 1]]

    def spread(self, amounts: np.ndarray) -> np.ndarray:
        """For each part, an equal share of its group's amount; zero for a part that does not arrive."""
        shares = np.zeros(self._question.size)
        shares[self.order] = np.repeat(amounts / self.sizes, self.sizes)
        return shares

    def split(self, groups: np.ndarray) -> None:
        """Halve these groups, which are distinct and have several parts each."""
        cuts = np.array([self.bounds[group] + self._halve(self.members(group)) for group in groups], dtype=int)
        self._scores = np.insert(self._scores, groups + 1, self._score(cuts))
        self.bounds = np.insert(self.bounds, groups + 1, cuts)

    def split_mask(self, group: int) -> np.ndarray:
        """The mask that `split` will score for this group, in a walk without `rng`."""
        cut, mask = self.bounds[group] + self._halve(self.members(group)), self._start.copy()
        mask[self.order[:cut]] = True
        return mask

    def _halve(self, members: np.ndarray) -> int:
        """Sort a group in place along its longest axis, and return the place of the widest gap near its middle."""
        positions = self._question.parts.positions[members]
        along = positions[:, np.ptp(positions, axis=0).argmax()]
        if self._rng and self._rng.random() < 0.5:
            along = -along
        order, size = np.argsort(along, kind="stable"), len(members)
        members[:] = members[order]
        cuts = np.arange(max(size // 4, 1), size - max(size // 4, 1) + 1)
        return int(cuts[np.argmax(np.diff(along[order])[cuts - 1] * (0.26 - np.abs(cuts / size - 0.5)))])

    def _score(self, counts: np.ndarray) -> np.ndarray:
        """The score once so many parts have arrived."""
        question = self._question
        ranks = np.where(self._start, -1, question.size)
        ranks[self.order] = np.arange(len(self.order))
        chunks = np.array_split(counts, 1 + len(counts) * question.size // _CELLS)
        return np.concatenate(
            [question.paired_scores(ranks < chunk[:, None], np.full(len(chunk), self._reference)) for chunk in chunks]
        )
