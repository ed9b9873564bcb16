"""Questions with their retrieved passages, for a language model."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from unmask.core.errors import InputError
from unmask.readers.answer_log import LoggedAnswer, read_records
from unmask.workbench.cases.base import Cases, Edit, field

_PASSAGES = ("passages", "context")


def are_questions(inputs: Any) -> bool:
    first = (
        inputs.columns if isinstance(inputs, pd.DataFrame) else inputs[0] if isinstance(inputs, list) and inputs else ()
    )
    return isinstance(first, Mapping | pd.Index) and "question" in first and any(key in first for key in _PASSAGES)


class RetrievalCases(Cases):
    """An edit replaces the "question", the "passages" or the "answer". An empty answer is left to the model."""

    kind = "retrieval"

    def __init__(self, inputs: Any) -> None:
        records = inputs.to_dict("records") if isinstance(inputs, pd.DataFrame) else inputs
        self._records = [_content(record) for record in read_records(records, needs_answer=False)]
        self.listing = pd.DataFrame(self._records, columns=["question", "answer"])

    def content(self, case: int) -> dict[str, Any]:
        return self._records[case]

    def build(self, case: int, edit: Edit) -> dict[str, Any]:
        """The arguments of `llm.sources`. One passage is split into sentences."""
        record = self._records[case] | edit
        passages = field(record, "passages", list)
        context = passages[0] if len(passages) == 1 else passages
        return {
            "context": context,
            "question": field(record, "question", str),
            "answer": field(record, "answer", str) or None,
        }

    def code(self, case: int, edit: Edit) -> str:
        return "\n".join(f"{name} = {value!r}" for name, value in self.build(case, edit).items())


def _content(record: LoggedAnswer) -> dict[str, Any]:
    if record.problem or record.messages:
        raise InputError(
            f"Input {record.line - 1} (counting from 0) needs a question and its passages. {record.problem}".strip()
        )
    return {"question": record.question, "passages": list(record.passages), "answer": record.answer or ""}
