"""The token of an answer whose logit is followed through the model."""

from dataclasses import dataclass

from unmask.core.fields import freeze
from unmask.report.blocks import Prose
from unmask.report.tokens import prompt_ending, token
from unmask.report.words import count, name


@dataclass(frozen=True)
class TargetToken:
    token: str
    #: The token that it is compared with; None for the mean logit.
    foil: str | None
    #: The whole answer, the token's position in it, and its length in tokens.
    answer: str
    place: int
    length: int

    def __post_init__(self) -> None:
        freeze(self)

    @property
    def versus(self) -> str:
        return f"{token(self.token)} over {'the average token' if self.foil is None else token(self.foil)}"

    def after(self, prompt: str) -> str:
        """What the model has read when it comes to the token."""
        answered = f" and {count(self.place, 'token')} of the answer" if self.place else ""
        return f"After {prompt_ending(prompt)}{answered}"

    def notes(self, *notes: str) -> list[Prose]:
        if self.length > 1:
            part = f"{name(self.answer)} has {self.length} tokens. Only number {self.place + 1} is followed here."
            notes = (part, *notes)
        return [Prose(notes, title="Good to know")]
