"""The workbench's actions. Each reads a request, calls the library, and sends its results as reports' own HTML."""

import base64
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import unmask
from unmask.core import progress
from unmask.core.errors import InputError
from unmask.core.result import Result
from unmask.report.blocks import Line, Page, Plot, Verdict
from unmask.report.html import fragment
from unmask.report.words import flat, name
from unmask.workbench.browse import PAGE, Query
from unmask.workbench.cases.base import Edit, field
from unmask.workbench.cases.image import ImageCases
from unmask.workbench.cases.table import TableCases
from unmask.workbench.jobs import Send
from unmask.workbench.overview import links_of
from unmask.workbench.subject import Subject
from unmask.workflows.explain import drafts
from unmask.workflows.explain.result import Explanation

_THUMBNAIL, _PICTURE, _MOST_CLASSES = 96, 640, 1000
_TYPING_PAUSE = 30  # hundredths of a second
_CHECKING = Verdict("unknown", "Checking…", "These reasons are being tested against the model.")


class Backend:
    def __init__(self, subject: Subject) -> None:
        self._subject, self._cases, self._browser = subject, subject.cases, subject.browser
        self._review: Result | None = None
        self._reviewing = threading.Lock()
        actions = (
            "about",
            "browse",
            "case",
            "picture",
            "parse",
            "explain",
            "export",
            "curve",
            "counterfactuals",
            "overview",
        )
        self.actions: dict[str, Callable[[Any, Send], None]] = {action: getattr(self, action) for action in actions}

    def about(self, _: Any, send: Send) -> None:
        subject, evaluation = self._subject, self._subject.evaluation
        send(
            {
                "model": subject.name,
                "kind": self._cases.kind,
                "size": len(self._cases),
                "page": PAGE,
                "columns": list(self._browser.columns.items()),
                "controls": self._cases.controls(),
                "task": evaluation and evaluation.task,
                "classes": evaluation.classes[:_MOST_CLASSES] if evaluation else (),
                "labelled": bool(evaluation and evaluation.labelled),
                "challenger": subject.challenger is not None,
            }
        )

    def browse(self, request: Any, send: Send) -> None:
        filters = tuple((field(f, "key", str), field(f, "value", str)) for f in field(request, "filters", list, []))
        search, subset, sort = (field(request, key, str, "") for key in ("search", "subset", "sort"))
        query = Query(search, filters, subset, sort, field(request, "descending", bool, False))
        send(self._browser.page(query, max(field(request, "offset", int, 0), 0)))

    def _edited(self, request: Any) -> tuple[int, Edit]:
        if (named := field(request, "named", str | None)) is not None:
            return self._browser.position(named), {}
        if not 0 <= (case := field(request, "case", int)) < len(self._cases):
            raise InputError(f"There is no case {case}. They are numbered from 0 to {len(self._cases) - 1:,}.")
        return case, field(request, "edit", dict, {})

    def _input(self, request: Any) -> Any:
        return self._cases.build(*self._edited(request))

    def case(self, request: Any, send: Send) -> None:
        case, evaluation = self._edited(request)[0], self._subject.evaluation
        label = evaluation.describe(evaluation.truth[case]) if evaluation and evaluation.labelled else None
        send({"name": self._browser.name(case), "label": label, "content": self._cases.content(case)})

    def _cases_of(self, kind: Any) -> Any:
        if not isinstance(self._cases, kind):
            raise InputError(f"That is for inputs of the kind {kind.kind}.")
        return self._cases

    def thumbnail(self, case: int) -> bytes:
        return self._cases_of(ImageCases).picture(self._input({"case": case}), _THUMBNAIL)

    def picture(self, request: Any, send: Send) -> None:
        send({"png": base64.b64encode(self._cases_of(ImageCases).picture(self._input(request), _PICTURE)).decode()})

    def parse(self, request: Any, send: Send) -> None:
        send({"edit": self._cases_of(TableCases).parse(field(request, "text", str))})

    def explain(self, request: Any, send: Send) -> None:
        """The answer, then the reasons, then the whole report with its verdict."""
        challenger = field(request, "challenger", bool, False)
        with drafts.listening(partial(_send_draft, send, field(request, "typing", bool, False))):
            result = self._subject.explain(self._input(request), challenger)
        send(
            {
                "stage": "done",
                "html": fragment(result.page()),
                "python": self._subject.code(*self._edited(request), challenger),
            }
        )

    def export(self, request: Any, send: Send) -> None:
        result = (
            self._reviewed(send)
            if field(request, "review", bool, False)
            else self._subject.explain(self._input(request), False)
        )
        send({"file": result.to_json() if request.get("format") == "json" else result.to_html()})

    def curve(self, request: Any, send: Send) -> None:
        column, x = field(request, "column", str), self._input(request)
        rows, grid, own = self._cases_of(TableCases).grid(column, x)
        page = unmask.effects(self._subject.model, rows, [column], "pdp", {column: grid}).page()
        plots = [_of_one_row(block, own) for block in page.blocks if isinstance(block, Plot)]
        send({"html": fragment(Page(f"This case, with other values of {name(column)}", tuple(plots)))})

    def counterfactuals(self, request: Any, send: Send) -> None:
        target = field(request, "target", str | int | float | list | None)
        found = unmask.counterfactuals(
            self._subject.model,
            self._input(request),
            target=tuple(target) if isinstance(target, list) else target,
            **self._cases.search_arguments(list(map(str, field(request, "locked", list, [])))),
        )
        send({"html": fragment(found.page()), "edits": [self._cases.apply(found, option) for option in found.options]})

    def _reviewed(self, send: Send) -> Any:
        while not self._reviewing.acquire(timeout=0.25):
            send({"progress": "Waiting for the review", "share": None})
        try:
            self._review = self._review or self._subject.review()
        finally:
            self._reviewing.release()
        return self._review

    def overview(self, _: Any, send: Send) -> None:
        review, links = self._reviewed(send), []
        for number, (group, text, rows, place) in enumerate(links_of(review, self._subject)):
            self._browser.subsets[str(number)] = np.asarray(rows)
            links.append({"group": group, "text": flat(text), "subset": str(number), "size": len(rows), "place": place})
        send({"html": fragment(review.page()), "links": links})


def _of_one_row(plot: Plot, own: Any) -> Plot:
    """The partial dependence of one row is its own curve, with no spread and no data around it."""
    lines = [line for line, _ in plot.curves if line.style != "faint"]
    lines = [Line(line.name if len(lines) > 1 else "", line.y, style=line.style) for line in lines]
    if len(lines) == 1 and not plot.categories and (here := plot.x == own).any():
        lines.append(Line("the value now", lines[0].y[here], plot.x[here], style="marked"))
    return replace(plot, lines=tuple(lines), histogram=None, title="", caption="", finding="")


def _send_draft(send: Send, typing: bool, stage: drafts.Stage, draft: Explanation) -> None:
    page = draft.page()
    blocks = [replace(_CHECKING, half=block.half) if isinstance(block, Verdict) else block for block in page.blocks]
    shown = Page(page.title, () if stage == "answer" else tuple(blocks), page.subject, page.subtitle)
    send({"stage": stage, "html": fragment(shown)})
    if typing and stage == "answer":  # the next keystroke cancels this request before its reasons cost anything
        for _ in range(_TYPING_PAUSE):
            time.sleep(0.01)
            progress.report("Explaining", 0, None)
