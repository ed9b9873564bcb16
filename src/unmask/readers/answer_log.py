"""A log of a language model's answers: JSON Lines of question, passages and answer, or of messages."""

import ast
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import regex

from unmask.core.errors import InputError, listing
from unmask.core.schema import fold_name
from unmask.inputs.text.messages import (
    Message,
    for_template,
    is_messages,
    read_messages,
    read_tools,
    reply_message,
    to_openai,
)
from unmask.readers import files

#: Each field, and the other keys that pipelines and evaluation tools give it.
KEYS = {
    "question": ("query", "user_input", "input"),
    "passages": ("contexts", "retrieved_contexts", "retrieval_context", "context", "documents", "source_documents"),
    "answer": ("response", "actual_output", "output", "completion"),
    "messages": (),
    "tools": (),
    "system": ("instructions",),
    "id": (),
}
_PASSAGE_KEYS = ("text", "page_content", "content")


@dataclass(frozen=True)
class LoggedAnswer:
    """One record. If it cannot be used, `problem` says why."""

    #: From 1; in a file that holds one JSON list, the place in that.
    line: int
    id: str = ""
    question: str = ""
    passages: tuple[str, ...] = ()
    #: A text; for a transcript also the assistant's message, or None where that is its last one.
    answer: Any = None
    messages: list[Message] = field(default_factory=list)
    tools: list[Message] = field(default_factory=list)
    problem: str = ""

    def arguments(self, answer: str | None = None) -> dict[str, Any]:
        """As `llm.sources` takes them, perhaps with another answer."""
        inputs = {"context": self.messages, "tools": self.tools, "documents": self.passages}
        inputs = inputs if self.messages else {"context": self.passages, "question": self.question}
        return inputs | {"answer": self.answer if answer is None else answer}


def is_log(path: Path) -> bool:
    return files.format_of(path) in (".jsonl", ".ndjson", ".json")


def holds_questions(path: Path, encoding: str = "utf-8") -> bool:
    """Whether a file is a log of questions and passages, and not a table in JSON."""

    def has(record: Any, name: str) -> bool:
        wanted = set(map(fold_name, (name, *KEYS[name])))
        return any(fold_name(key) in wanted and isinstance(value, str | list) for key, value in record.items())

    return is_log(path) and any(
        isinstance(record, Mapping) and has(record, "question") and has(record, "passages")
        for _, record in _values(path, encoding)
    )


def read_log(
    path: Path, encoding: str = "utf-8", keys: Mapping[str, str] | None = None, needs_answer: bool = True
) -> list[LoggedAnswer]:
    """Every record of a file, also those that cannot be used. `keys` maps a field to the key that holds it."""
    return list(_records(_values(path, encoding), keys, needs_answer))


def read_records(
    records: Iterable[Any], keys: Mapping[str, str] | None = None, needs_answer: bool = True
) -> list[LoggedAnswer]:
    """The same for records in memory."""
    return list(_records(enumerate(records, 1), keys, needs_answer))


def _values(path: Path, encoding: str) -> Iterable[tuple[int, Any]]:
    """Each line's number, with its value or its error."""
    with files.open_text(path, encoding, newline=None, errors="surrogateescape") as file:
        text = file.read()
    if not isinstance(whole := _parse(text, encoding), InputError):
        is_list = isinstance(whole, list) and not is_messages(whole)
        return enumerate(whole if is_list else [whole], 1)
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if lines and lines[0][1].strip() in ("[", "{"):  # one document over many lines
        raise InputError(f"{path} cannot be read. {whole}")
    return ((number, _parse(line, encoding)) for number, line in lines)


def _parse(text: str, encoding: str) -> Any:
    """The value, or the error."""
    if regex.search(r"[\0\p{Cs}]", text):
        return InputError(f"It is not {encoding} text. Name its encoding, as with --encoding cp1252 or utf-16.")
    try:
        return json.loads(text.lstrip("\ufeff"))  # each of several joined files may have a byte order mark
    except (ValueError, RecursionError) as error:
        return InputError(f"It is not valid JSON ({str(error).replace('line 1 ', '')}).")


def _records(
    values: Iterable[tuple[int, Any]], keys: Mapping[str, str] | None, needs_answer: bool
) -> Iterator[LoggedAnswer]:
    if unknown := set(keys or ()) - set(KEYS):
        raise InputError(f"A log has no field {listing(sorted(unknown))}. Its fields are {listing(KEYS)}.")
    for line, value in values:
        try:
            yield value if isinstance(value, LoggedAnswer) else _record(line, value, keys or {}, needs_answer)
        except InputError as error:
            yield LoggedAnswer(line, problem=str(error))


def _record(line: int, value: Any, keys: Mapping[str, str], needs_answer: bool) -> LoggedAnswer:
    if isinstance(value, InputError):
        raise value
    value = {"messages": value} if is_messages(value) else value
    if not isinstance(value, Mapping):
        raise InputError('It is no record. Write it as {"question": "...", "passages": ["..."], "answer": "..."}.')
    value = {key: item for key, item in value.items() if item is None or pd.isna(item) is not True}  # a frame's gaps
    value = {**value["request"], **value} if isinstance(value.get("request"), Mapping) else value
    found = {name: _field(value, name, keys.get(name)) for name in KEYS}
    if keys.get("answer") == "messages":
        found["answer"] = None
    elif isinstance(found["answer"], Mapping | list) or hasattr(found["answer"], "model_dump"):
        message = reply_message(found["answer"])
        found["answer"] = message if to_openai([message])[-1].get("tool_calls") else _said(message)
    name, messages = "" if found["id"] is None else str(found["id"]), _messages(value, found)
    passages = _passages(found["passages"], titled=not messages)  # in messages, they are found by their exact text
    if messages:
        answer = None if messages[-1]["role"] == "assistant" else found["answer"]
        return LoggedAnswer(line, name, "", tuple(filter(None, passages)), answer, messages, read_tools(found["tools"]))
    has_answer = needs_answer or not (found["answer"] is None or not str(found["answer"]).strip())
    for wanted in ("question", "passages", "answer") if has_answer else ("question", "passages"):
        if found[wanted] is None:
            raise InputError(
                f"It has no {keys.get(wanted, wanted)!r} that is filled in; its keys are {listing(value)}. If another "
                f"key holds that, name it: --key {wanted}=NAME."
            )
    question = _text(found["question"], "question")
    return LoggedAnswer(line, name, question, passages, _text(found["answer"], "answer") if has_answer else None)


def _messages(record: Mapping[Any, Any], found: dict[str, Any]) -> list[Message]:
    """A record's transcript, if it has one: its messages, or the input of a request in the Responses format."""
    given = found["question"] if found["messages"] is None and is_messages(found["question"]) else found["messages"]
    is_request = found["passages"] is None and record.keys() & {"instructions", "request"}
    if given is None and is_request and isinstance(record.get("input"), str):
        given = [{"role": "user", "content": record["input"]}]
    if given is None:
        return []
    if record.get("previous_response_id") or (record.get("conversation") and "input" in record):
        raise InputError("Its earlier turns are kept by the server. Log the whole input.")
    system = [{"role": "system", "content": found["system"]}] if found["system"] else []
    *_, last = messages = read_messages(system + read_messages(given))
    if last["role"] == "assistant" and found["answer"] and _said(found["answer"]) != _said(last):
        raise InputError(
            "Its messages end with the assistant's, and it has another answer too. End them with the question that "
            "this answers, or take the last message: --key answer=messages."
        )
    return messages


def _said(answer: Any) -> str:
    """The text of an answer or a message."""
    return (for_template([answer])[-1]["content"] if isinstance(answer, dict) else str(answer)).strip()


def _field(record: Mapping[Any, Any], name: str, chosen: str | None) -> Any:
    """Two keys that differ are not guessed between: "answer" is often the expected one, beside a "response".

    That holds too where one is null, as after a failed request.
    """
    for names in [[chosen]] if chosen else [[name] * (name != "answer"), [name, *KEYS[name]]]:
        wanted = set(map(fold_name, names))
        keys = [key for key in record if fold_name(str(key)) in wanted]
        keys = keys if any(record[key] is not None for key in keys) else []
        if any(str(record[key]) != str(record[keys[0]]) for key in keys[1:]):
            raise InputError(f"Each of {listing(keys)} may hold the {name}. Choose one: --key {name}={keys[-1]}.")
        if keys:
            return record[keys[0]]
    return None


def _text(value: Any, what: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise InputError(f"The {what} is no text, but {listing([value])}.")
    if not (text := str(value).strip()):
        raise InputError(f"The {what} is empty.")
    return text


def passage_text(item: Any, titled: bool = True) -> Any:
    """The text in a retriever's dict or object, below any title. Anything else is returned as it is."""
    if isinstance(item, Mapping):
        fields = {str(key).strip().lower(): value for key, value in item.items()}
    else:
        fields = {key: value for key in (*_PASSAGE_KEYS, "title") if isinstance(value := getattr(item, key, None), str)}
    text, title = next((fields[key] for key in fields if key in _PASSAGE_KEYS), item), fields.get("title")
    has_both = titled and isinstance(text, str) and isinstance(title, str) and text.strip()
    return f"{title}\n{text}" if has_both and not text.lstrip("# ").startswith(str(title)) else text


def _written_list(text: str) -> Any:
    """In JSON or as Python prints it. A list of other records, such as a table's rows, stays one text."""
    items = _parse(text, "utf-8")
    items = ast.literal_eval(text) if isinstance(items, InputError) else items
    return items if all(isinstance(passage_text(item), str) for item in items) else text


def _passages(given: Any, titled: bool) -> tuple[str, ...]:
    """Texts, or objects that hold one. A blank or missing one keeps its place, unless all are."""
    if isinstance(given, str) and regex.match(r"""\[\s*["'{\]]""", given):  # a list that has been through a CSV file
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            given = _written_list(given)
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else [given]
    texts = [passage_text(item, titled) for item in items]
    if not all(isinstance(text, str | None) for text in texts):
        raise InputError(f"The passages are a list of texts, or of objects with one of {listing(_PASSAGE_KEYS)}.")
    stripped = tuple((text or "").strip() for text in texts)
    return stripped if any(stripped) else ()
