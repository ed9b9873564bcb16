"""The base of results that are a list of steps."""

from typing import TYPE_CHECKING

from unmask.core.result import Result
from unmask.report.blocks import Audience
from unmask.report.steps import Step, Steps
from unmask.report.words import flat

if TYPE_CHECKING:
    import pandas as pd


class StepResult(Result):
    steps: tuple[Step, ...]

    def summary(self, audience: Audience = "plain") -> str:
        """The steps are the explanation, so every reader gets them."""
        return super().summary("expert" if audience == "plain" else audience)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each step."""
        import pandas as pd

        numbered = Steps(self.steps).numbered()
        rows = [(number, flat(step.rule), flat(step.detail), step.outcome) for number, step in numbered]
        return pd.DataFrame(rows, columns=["step", "rule", "detail", "outcome"])
