"""The claims of an answer beside the passages that bear on them, as a block."""

from dataclasses import dataclass
from itertools import groupby

from unmask.report.blocks import Prose, Verdict


@dataclass(frozen=True)
class MarkedClaim:
    text: str
    #: The headline is its status, and the reason says which passages that rests on.
    support: Verdict
    #: A sentence on what led the model to write it.
    cause: str
    #: Positions of passages, by what they do to it, such as "caused", "supports" or "contradicts".
    links: dict[str, tuple[int, ...]]

    @property
    def passages(self) -> list[int]:
        """Each linked passage once."""
        return list(dict.fromkeys(passage for passages in self.links.values() for passage in passages))


@dataclass(frozen=True, eq=False, kw_only=True)
class Evidence(Prose):
    """A summary shows its `paragraphs`."""

    claims: tuple[MarkedClaim, ...]
    passages: tuple[str, ...]
    #: What one passage is, such as "sentence".
    unit: str

    def roles(self, passage: int) -> list[tuple[str, int]]:
        """What a passage does, and for which claim, counted from 1."""
        claims = enumerate(self.claims, 1)
        return [(role, number) for number, claim in claims for role in claim.links if passage in claim.links[role]]

    def passage_runs(self) -> list[tuple[bool, list[int]]]:
        """The passages in order, in runs that are all linked to a claim or all not."""
        linked = {passage for claim in self.claims for passage in claim.passages}
        return [(is_linked, list(run)) for is_linked, run in groupby(range(len(self.passages)), linked.__contains__)]
