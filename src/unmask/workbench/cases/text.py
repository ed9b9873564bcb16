"""Texts: retyped, or with words struck out."""

from typing import Any

import pandas as pd

from unmask.workbench.cases.base import Cases, Edit, field
from unmask.workflows.counterfactuals.result import Counterfactuals, Option


class TextCases(Cases):
    """An edit is {"text": the whole new text}."""

    kind = "text"

    def __init__(self, texts: Any, background: Any) -> None:
        self._texts, self.listing, self.background = texts, pd.DataFrame({"text": list(map(str, texts))}), background

    def content(self, case: int) -> str:
        return str(self._texts[case])

    def build(self, case: int, edit: Edit) -> Any:
        return field(edit, "text", str) if "text" in edit else self._texts[case]

    def code(self, case: int, edit: Edit) -> str:
        return f"x = {self.build(case, edit)!r}" if "text" in edit else f"x = list(inputs)[{case}]"

    def apply(self, found: Counterfactuals, option: Option) -> Edit:
        return {"text": option.text}
