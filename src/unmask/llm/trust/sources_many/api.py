"""Judge, and with a model trace, every answer of a log."""

import json
import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

from unmask.core import progress
from unmask.core.errors import InputError, MissingPackageError, ModelError, listing
from unmask.inputs.text.messages import to_openai
from unmask.llm.client import Connection, is_function, refuse_address
from unmask.llm.replies import Reply, final_answer, read_message
from unmask.llm.reply_cache import ReplyCache
from unmask.llm.trust.judge.loading import open_judge
from unmask.llm.trust.sources.agents.opening import from_messages
from unmask.llm.trust.sources.api import judged_claims, sources
from unmask.llm.trust.sources.claims import RETRIEVED, Claim, act_of, claim_spans
from unmask.llm.trust.sources.remote.survival import answer_text
from unmask.llm.trust.sources.remote.tracer import COST_IS_STATED, default_budget
from unmask.llm.trust.sources.support import SupportFinder
from unmask.llm.trust.sources_many.result import Answer, SourcesLog
from unmask.models.wrap import language_model
from unmask.readers.answer_log import LoggedAnswer, read_log, read_records
from unmask.report.words import count

_FAILURES_IN_A_ROW = 5  # after which the fault is taken to be the model's or the judge's, and not the lines'
_CONNECTION = ("server", "api_key", "timeout", "concurrency", "cache", "cache_key")
_SETTINGS = ("parts", "fixed", "template", "method", "budget", "exclude", "seed", "check", "temperature", "length")
_log = logging.getLogger("unmask")


def sources_many(
    model: Any,
    log: str | PathLike[str] | Iterable[Mapping[str, Any]],
    judge: Any = None,
    keys: Mapping[str, str] | None = None,
    **options: Any,
) -> SourcesLog:
    """The rates of unsupported and contradicted claims in a log, its worst answers, and the passages that nothing used.

    Args:
        model: As for `sources`; or None to judge support alone, which is far quicker.
        log: A JSON Lines file, a DataFrame, or dicts of "question", "passages" and "answer", or of "messages".
        keys: Where the log names a field otherwise, such as {"answer": "reply"}.
        options: As for `sources`, for each answer. A stopped run resumes from `cache`; if the model or the judge is an
            object and not a name, that needs `cache_key`.
    """
    _validate(model, judge, options)
    records, connection = _read(log, keys), Connection(**{k: v for k, v in options.items() if k in _CONNECTION})
    records = records if model is None else list(_with_earlier_calls(records))
    cache = _open_cache(model, judge, connection, options)
    job = _Job(model, judge, options, cache)
    job.state_cost(records)
    answers, skipped, notes = list[Answer](), list[tuple[int, str]](), list[str]()
    failures, is_finished, names = 0, True, list[Any](("", None))
    for done, record in enumerate(records):
        progress.report("Going through the log", done, len(records))
        try:
            found, failures = job.result(record), 0
        except MissingPackageError:
            raise
        except InputError as error:
            skipped.append((record.line, str(error)))
        except Exception as error:  # the user's function may raise anything
            failures, is_finished = failures + 1, False
            if failures == _FAILURES_IN_A_ROW:
                error.add_note(f"That is {failures} failures in a row, so the run stopped at line {record.line}.")
                raise
            skipped.append((record.line, str(error) if isinstance(error, ModelError) else repr(error)))
        else:
            answers.append(Answer(record.line, record.id, **found["answer"]))
            notes, names = notes + found["notes"], names if names[1] else found["names"]
    if not answers:
        raise InputError(f"No line of the log could be used. Line {skipped[0][0]}: {skipped[0][1]}")
    if earlier := sum(map(_has_earlier_reply, records)):
        notes.append(
            f"In {count(earlier, 'transcript')}, only the last reply was judged. To judge an earlier one, log the "
            "messages up to it as a line of their own."
        )
    if job.resumed:
        notes.append(
            f"{job.resumed:,} of the answers were repeats, or done in an earlier run, and came from the cache."
        )
    if cache and is_finished:
        cache.finish()
    return SourcesLog(tuple(answers), tuple(skipped), names[0], names[1], notes=tuple(notes))


def _validate(model: Any, judge: Any, options: dict[str, Any]) -> None:
    if unknown := options.keys() - {*_CONNECTION, *(_SETTINGS if model is not None else ())}:
        raise InputError(f"{listing(sorted(unknown))} does not apply to a log{' without a model' * (model is None)}.")
    if judge is False:
        raise InputError("A log's rates are a judge's verdicts, so it needs one. Leave judge out for the default.")
    refuse_address(model)
    if model is None and options.get("server"):
        raise InputError("With a server, give the model's name there.")


def _read(log: Any, keys: Mapping[str, str] | None) -> list[LoggedAnswer]:
    if isinstance(log, Mapping | bytes) or not isinstance(log, Iterable | PathLike):
        raise InputError(f"log is a JSON Lines file, a DataFrame or a list of dicts, not a {type(log).__name__}.")
    if isinstance(log, str | PathLike):
        records = read_log(Path(log).expanduser(), keys=keys)
    else:
        records = read_records(log.to_dict("records") if hasattr(log, "columns") else log, keys)  # type: ignore[attr-defined]
    if not records:
        raise InputError("The log is empty.")
    if all(record.problem for record in records):
        raise InputError(f"No line of the log could be used. Line {records[0].line}: {records[0].problem}")
    return records


def _with_earlier_calls(records: list[LoggedAnswer]) -> Iterator[LoggedAnswer]:
    """Before each transcript, its earlier turns of tool calls that follow retrieved text, unless a line ends there."""
    seen = {repr((record.messages[: -1 if record.answer is None else None], record.tools)) for record in records}
    for record in records:
        for turn, message in enumerate(record.messages[:-1]):
            before = record.messages[:turn]
            if message["role"] != "assistant" or repr((before, record.tools)) in seen:
                continue
            seen.add(repr((before, record.tools)))
            passages = tuple(text for text in record.passages if json.dumps(text)[1:-1] in json.dumps(before))
            calls = to_openai([message])[-1].get("tool_calls")
            if calls and (passages or any(earlier["role"] == "tool" for earlier in to_openai(before))):
                answer = {"role": "assistant", "content": None, "tool_calls": calls}
                yield replace(record, messages=before, passages=passages, answer=answer)
        yield record


def _has_earlier_reply(record: LoggedAnswer) -> bool:
    before = record.messages[: -1 if record.answer is None else None]
    return any(turn["role"] == "assistant" and turn.get("content") for turn in to_openai(list(before)))


def _key(record: LoggedAnswer) -> Any:
    """All that decides a record's result, so that lines may be added or mended between runs."""
    return asdict(replace(record, line=0, id=""))


def _open_cache(model: Any, judge: Any, connection: Connection, options: dict[str, Any]) -> ReplyCache | None:
    """Each finished answer is kept as the text of a reply. Nothing tells one object from another but `cache_key`."""
    named: list[Any] = [source if isinstance(source, str | Path | None) else False for source in (model, judge)]
    folder = None if isinstance(connection.cache, bool) else connection.cache
    if False in named and connection.cache_key is None:
        if folder is not None:
            raise InputError("A function or a loaded model is cached only under cache_key (--cache-key). Give one.")
        return None
    changed = [
        [file.stat().st_mtime_ns for file in sorted(Path(name).expanduser().glob("*"))] for name in named if name
    ]
    settings = {name: value for name, value in options.items() if name in _SETTINGS}
    identity = ["log", named, changed, connection.server, connection.cache_key, sorted(settings.items())]
    return ReplyCache(folder, repr(identity)) if connection.cache else None


class _Job:
    """The model and the judge, each loaded once."""

    def __init__(self, model: Any, judge: Any, options: dict[str, Any], cache: ReplyCache | None) -> None:
        self._cache, self.resumed = cache, 0
        self._is_remote = options.get("server") is not None or is_function(model)
        self._judge = judge if self._is_remote and isinstance(judge, str) and judge == "self" else open_judge(judge)
        self._model, self._options = model if model is None or self._is_remote else language_model(model), options

    def state_cost(self, records: list[LoggedAnswer]) -> None:
        records = [r for r in records if not (r.problem or (self._cache and self._cache.get(_key(r))))]
        if self._is_remote and records:
            each = self._options.get("budget") or default_budget(1)
            more = "" if self._options.get("budget") else ", or more for one with over 32 parts"
            _log.warning(
                "Asking the model about %s: at most %s requests each%s.", count(len(records), "answer"), each, more
            )

    def result(self, record: LoggedAnswer) -> dict[str, Any]:
        """The fields of its Answer, any notes, and the names of the judge and the model."""
        if record.problem:
            raise InputError(record.problem)
        if saved := self._cache and self._cache.get(_key(record)):
            self.resumed += 1
            return json.loads(saved.text)
        with progress.listening(None):
            found = self._run(record)
        if self._cache:
            self._cache.put(_key(record), Reply(json.dumps(found, default=lambda values: values.tolist())))
        return found

    def _run(self, record: LoggedAnswer) -> dict[str, Any]:
        if record.messages and record.answer is None and record.messages[-1]["role"] != "assistant":
            raise InputError("It has no answer: its messages do not end with the assistant's.")
        if self._model is None or not (record.messages or record.passages):
            return self._judge_alone(record)
        stated = COST_IS_STATED.set(True)
        try:
            found = sources(self._model, judge=self._judge, **record.arguments(), **self._options)
        finally:
            COST_IS_STATED.reset(stated)
        answer = _fields(found.question, found.answer, found.passages, found.origins, found.claims)
        return {"answer": answer | {"injections": found.injections}, "notes": [], "names": [found.judge, found.model]}

    def _judge_alone(self, record: LoggedAnswer) -> dict[str, Any]:
        question, given, passages, origins = record.question, record.answer, record.passages, tuple[Any, ...]()
        evidence = passages
        if record.messages:
            transcript, given = from_messages(record.messages, None, given, record.tools, None, record.passages, ())
            question, passages, origins = transcript.question, transcript.parts + transcript.fixed, transcript.origins
            evidence = transcript.evidence
        reply = final_answer(Reply(given) if isinstance(given, str) else read_message(given))
        if not (text := answer_text(reply)):
            raise InputError("The answer is empty, apart from any reasoning.")
        claims = [Claim.cited(text, *span, act_of(text, *span, question)) for span in claim_spans(reply.text)]
        if calls := text[len(reply.text) :].strip():
            claims.append(Claim.cited(text, len(text) - len(calls), len(text), "tool call"))
        finder = SupportFinder(self._judge if passages else lambda *pair: False)
        judged = judged_claims(text, claims, evidence, origins, question, finder, contiguous=False)
        names = [getattr(self._judge, "name", "self"), None]
        return {
            "answer": _fields(question, text, passages, origins, judged),
            "notes": list(finder.notes),
            "names": names,
        }


def _fields(question: str, answer: str, passages: Any, origins: Any, claims: Iterable[Claim]) -> dict[str, Any]:
    retrieved = [i for i, text in enumerate(passages) if text and (not origins or origins[i] in RETRIEVED)]
    fields = {"question": question, "answer": answer, "passages": passages, "retrieved": retrieved}
    return fields | {"claims": [asdict(claim) for claim in claims]}
