"""An indefinite integral, with the rules that solved it."""

from dataclasses import dataclass
from typing import Literal

from unmask.glassbox.steps import StepResult
from unmask.report.blocks import Block, Page, Prose, Verdict
from unmask.report.steps import Step, Steps
from unmask.report.words import label, name


@dataclass(frozen=True, eq=False, repr=False)
class Integral(StepResult):
    #: As it was read, in SymPy's notation.
    integrand: str
    variable: str
    status: Literal["solved", "no rule", "timed out", "unverified"]
    #: How the result was verified, or why there is none.
    reason: str
    #: An antiderivative in SymPy's notation, without the constant. None unless it passed the check.
    result: str | None = None
    steps: tuple[Step, ...] = ()
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require((self.result is not None) == self.verified, "only a solved integral has a result")

    @property
    def verified(self) -> bool:
        return self.status == "solved"

    def page(self) -> Page:
        blocks: list[Block] = [
            {
                "solved": Verdict("good", "Verified by differentiating", self.reason),
                "no rule": Verdict("unknown", "No rule applies", self.reason),
                "timed out": Verdict("unknown", "Stopped at the time limit", self.reason),
                "unverified": Verdict("bad", "The rules gave a result that failed the check", self.reason),
            }[self.status]
        ]
        if self.steps:
            blocks.append(Steps(self.steps, title="Step by step"))
        if self.notes:
            blocks.append(Prose(self.notes, title="Notes"))
        subtitle = "No result." if self.result is None else f"It is {label(self.result, 2000)} + C."
        return Page(f"The integral of {name(self.integrand)}", tuple(blocks), f"In {label(self.variable)}", subtitle)
