"""What a workbench is about: a model, its cases, and the library calls on them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import unmask
from unmask.core.errors import InputError
from unmask.core.index import RowIndex
from unmask.core.result import Result
from unmask.inputs.sequences import as_sequence
from unmask.inputs.table.dataset import TableDataset
from unmask.models.wrap import language_model, wrap_for
from unmask.workbench.browse import PAGE, Browser
from unmask.workbench.cases.base import Cases, Edit
from unmask.workbench.cases.image import ImageCases
from unmask.workbench.cases.retrieval import RetrievalCases, are_questions
from unmask.workbench.cases.table import TableCases
from unmask.workbench.cases.text import TextCases
from unmask.workflows.evaluation.evaluation import Evaluation, open_evaluation
from unmask.workflows.evaluation.groups import read_groups


class Subject:
    """Making one loads the models and asks about the first cases, so that a mistake shows before the server starts."""

    def __init__(
        self, model: Any, inputs: Any, labels: Any, background: Any, challenger: Any, review_options: dict[str, Any]
    ) -> None:
        self.inputs = inputs = list(inputs) if isinstance(inputs, Iterator) else inputs
        self._review_options, self.sensitive = review_options, review_options.get("sensitive")
        self.evaluation: Evaluation | None = None
        if are_questions(inputs):
            self.model, self.challenger = (
                m if m is None or callable(m) else language_model(m) for m in (model, challenger)
            )
            self.cases: Cases = RetrievalCases(inputs)
        else:
            self.model, self.challenger = (m if m is None else wrap_for(m, inputs) for m in (model, challenger))
            with open_evaluation(self.model, inputs, labels, np.random.default_rng(0)) as self.evaluation:
                self.evaluation.answers_for(
                    np.arange(min(self.evaluation.size, 4 * PAGE if self.evaluation.unit == "row" else 8))
                )
            self.cases = self._cases(self.evaluation, background)
            read_groups(self.sensitive, inputs, len(self.cases))
        self.name = getattr(self.model, "name", None) or getattr(model, "__name__", type(model).__name__)
        self.browser = Browser(self.cases.listing, RowIndex.of(inputs), self.evaluation)

    def _cases(self, evaluation: Evaluation, background: Any) -> Cases:
        if isinstance(evaluation.data, TableDataset):
            return TableCases(self.inputs, evaluation.data.frame.columns, background)
        items = as_sequence(self.model, self.inputs)
        return ImageCases(items, background) if evaluation.unit == "image" else TextCases(items, background)

    def explain(self, x: Any, challenger: bool) -> Result:
        if (model := self.challenger if challenger else self.model) is None:
            raise InputError("This workbench has no challenger. Start it with challenger= or --challenger.")
        if self.evaluation is None:
            return unmask.llm.sources(model, **x)
        return unmask.explain(model, x, self.cases.background)

    def code(self, case: int, edit: Edit, challenger: bool) -> str:
        """Python that gives what `explain` does, from the arguments of `serve`."""
        model, lines = (
            "challenger" if challenger else "model",
            [self.cases.background_code, self.cases.code(case, edit)],
        )
        if self.evaluation is None:
            lines.append(f"result = unmask.llm.sources({model}, context, question, answer)")
        else:
            lines.append(
                f"result = unmask.explain({model}, x{'' if self.cases.background is None else ', background'})"
            )
        body = "\n".join(filter(None, lines))
        return ("import pandas as pd\n" if "pd." in body else "") + f"import unmask\n\n{body}\n"

    def review(self) -> Result:
        if not (self.evaluation and self.evaluation.labelled):
            raise InputError("An overview needs the right answers. Start the workbench with labels, or --label COLUMN.")
        return unmask.review(
            self.model, self.inputs, self.evaluation.labels, challenger=self.challenger, **self._review_options
        )
