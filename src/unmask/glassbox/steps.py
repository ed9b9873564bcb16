"""A glass box's steps as a table."""

from typing import TYPE_CHECKING

from unmask.report.steps import Step, Steps
from unmask.report.words import flat

if TYPE_CHECKING:
    import pandas as pd


def steps_frame(steps: tuple[Step, ...]) -> "pd.DataFrame":
    import pandas as pd

    rows = [(number, flat(own.rule), flat(own.detail), own.outcome) for number, own in Steps(steps).numbered()]
    return pd.DataFrame(rows, columns=["step", "rule", "detail", "outcome"])
