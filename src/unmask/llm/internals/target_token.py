"""The token of an answer whose logit is followed through the model."""

from dataclasses import dataclass

from unmask.core.fields import freeze
from unmask.report.blocks import Prose
from unmask.report.tokens import prompt_ending, token
from unmask.report.words import count, name

DROP_THE_SPACE = "Most words' tokens bring their own, so drop it to see which word comes next."
TRAILING_SPACE_NOTE = f"The prompt ends in a space. {DROP_THE_SPACE}"


def ends_in_space(prompt: str) -> bool:
    """A lone space, and not an indent."""
    return prompt.endswith(" ") and bool(prompt[-2:-1].strip())


@dataclass(frozen=True)
class TargetToken:
    token: str
    #: The token that it is compared with; None for the mean logit.
    foil: str | None
    #: The whole answer, the token's position in it, and its length in tokens.
    answer: str
    place: int
    length: int
    #: The whole foil, and its length in tokens.
    foil_text: str = ""
    foil_length: int = 0
    #: Whether the prompt ends in a space.
    after_space: bool = False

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
        cut = [
            f"{name(text)} has {length} tokens. Only number {self.place + 1} is followed here."
            for text, length in ((self.answer, self.length), (self.foil_text, self.foil_length))
            if length > 1
        ]
        return [Prose((*[TRAILING_SPACE_NOTE] * self.after_space, *cut, *notes), title="Good to know")]
