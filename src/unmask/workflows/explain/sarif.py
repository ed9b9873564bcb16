"""Explanations of source code as a SARIF 2.1.0 log, which editors and code-scanning services show in place."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from unmask import __version__
from unmask.core.errors import InputError
from unmask.core.result import sarif_of
from unmask.report.words import flat, number
from unmask.workflows.explain.narration import Narrator
from unmask.workflows.explain.result import Explanation
from unmask.workflows.explain.set_blocks import necessary_sentence, sufficient_sentence
from unmask.workflows.explain.source_blocks import line_spans

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_MOST, _LEAST = 10, 0.1  # results for one input; the share of the strongest value that one must have
_MOST_RELATED = 100
_SUFFIXES = {"c": "c", "cpp": "cpp", "python": "py"}
_CHECKS = {
    "faithful": "The explanation passed its check against the model.",
    "weak": "The explanation matches the model only in part.",
    "unfaithful": "The explanation failed its check, and may have little to do with how the model decided.",
    "inconclusive": "The check could not confirm the explanation.",
    None: "The explanation was not checked.",
}
_RULE = {
    "id": "model-reason",
    "name": "ModelReason",
    "shortDescription": {"text": "Code that a model's answer rests on"},
    "fullDescription": {"text": "This code pushed a model toward an answer. That does not show the answer is right."},
    "defaultConfiguration": {"level": "note"},
}


@sarif_of.register(Explanation)
def sarif(result: Any) -> str:
    """From an Explanation, or from a Corpus of them."""
    items = getattr(result, "items", (result,))
    if not all(getattr(e, "language", None) and e.text is not None and e.spans for e in items):
        raise InputError("SARIF holds explanations of source code. Explain an unmask.Code, or save in another form.")
    artifacts: dict[str, dict[str, Any]] = {}
    results: list[dict[str, Any]] = []
    inputs = []
    for place, e in enumerate(items):
        stem = f"source-{place}" if len(items) > 1 else "source"
        location = {"uri": _uri(e.path or f"{stem}.{_SUFFIXES.get(e.language, 'txt')}")}
        artifact = {"location": location, "sourceLanguage": e.language.replace("cpp", "cplusplus")}
        artifacts.setdefault(location["uri"], artifact | ({} if e.path else {"contents": {"text": e.text}}))
        narrator = Narrator(e)
        results += _results(narrator, location | {"index": list(artifacts).index(location["uri"])})
        facts = {"model": e.model, "prediction": e.prediction, "target": e.target, "method": e.method, "scale": e.scale}
        inputs.append(location | facts | {"output": e.output, "verdict": narrator.verdict})
    run = {
        "tool": {"driver": {"name": "unmask", "version": __version__, "rules": [_RULE]}},
        "columnKind": "utf16CodeUnits",
        "newlineSequences": ["\r\n", "\n", "\r"],
        "artifacts": list(artifacts.values()),
        "results": results,
        "properties": {"explanations": inputs},
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)


def _uri(path: str) -> str:
    file = Path(path).expanduser()
    return file.as_uri() if file.is_absolute() else quote(file.as_posix(), errors="surrogateescape")


def _results(narrator: Narrator, location: dict[str, Any]) -> Iterator[dict[str, Any]]:
    e, text = narrator.e, narrator.e.text or ""
    starts = line_spans(text)[:, 0]
    sizes = narrator.sizes if narrator.sensitivity else narrator.values
    claim = "The model is sensitive to this {}." if narrator.sensitivity else "This {} pushes {}."
    claim = claim.format(narrator.unit, narrator.directions[1] if narrator.classifies else "the output up")
    answer = " ".join([f"{narrator.answer()}.", *narrator.context()])

    def position(offset: int) -> tuple[int, int]:
        line = int(np.searchsorted(starts, offset, side="right"))
        return line, 1 + len(text[starts[line - 1] : offset].encode("utf-16-le", "surrogatepass")) // 2

    def place(index: int) -> dict[str, Any]:
        start, end = (e.spans or ())[index]
        corners = zip(
            ("startLine", "startColumn", "endLine", "endColumn"), position(start) + position(end), strict=True
        )
        region = {**dict(corners), "snippet": {"text": text[start:end]}}
        return {"physicalLocation": {"artifactLocation": location, "region": region}}

    checked = _CHECKS[narrator.verdict]
    if e.check and narrator.verdict != "faithful":
        checked += f" {e.check.reason}"
    groups = [
        (narrator.sufficient, sufficient_sentence(narrator)),
        (narrator.necessary, necessary_sentence(narrator)),
        *((pair[:2], narrator.pair(pair)) for pair in narrator.pairs.values()),
    ]
    for index in [part for part in narrator.named if sizes[part] >= _LEAST * narrator.peak][:_MOST]:
        value = float(e.values[index])
        size = f"Its value is {number(value, signed=True)} ({narrator.axis}, by {e.method})."
        findings = [sentence for members, sentence in groups if index in members]
        related = sorted({member for members, _ in groups if index in members for member in members} - {index})
        yield {
            "ruleId": _RULE["id"],
            "ruleIndex": 0,
            "level": "note",
            "rank": round(100 * abs(value) / narrator.peak, 1),
            "message": {"text": _escaped(flat(" ".join([claim, size, answer, *findings, checked])))},
            "locations": [place(index)],
            "relatedLocations": [{"id": member} | place(member) for member in related[:_MOST_RELATED]],
            "properties": {"value": value, "verdict": narrator.verdict},
        }


def _escaped(message: str) -> str:
    """In a SARIF message, square brackets make a link and braces a placeholder."""
    return re.sub(r"[\\\[\]]", r"\\\g<0>", message).replace("{", "{{").replace("}", "}}")
