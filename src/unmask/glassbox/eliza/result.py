"""One reply of ELIZA, with the rules that made it."""

from dataclasses import dataclass

from unmask.glassbox.steps import StepResult
from unmask.report.blocks import Page, Prose
from unmask.report.steps import Step, Steps
from unmask.report.words import label, name


@dataclass(frozen=True, eq=False, repr=False)
class Reply(StepResult):
    said: str
    text: str
    #: The rule that replied, as the script spells it. The keyword is NONE or MEMORY where the input gave none.
    keyword: str
    pattern: str
    reassembly: str
    #: What waits to be recalled after this reply, oldest first.
    memory: tuple[str, ...]
    steps: tuple[Step, ...]

    def page(self) -> Page:
        memory = Prose(tuple(map(name, self.memory)) or ("Nothing waits to be recalled.",), title="Memory")
        blocks = Steps(self.steps, title="Step by step"), memory
        return Page(label(self.text, 400), blocks, "ELIZA", f"In reply to {name(self.said)}")
