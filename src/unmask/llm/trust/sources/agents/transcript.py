"""A transcript in parts. Whichever are removed, every turn, call and tool keeps its place."""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from numbers import Integral
from operator import getitem
from typing import Any, NamedTuple, get_args

import numpy as np
import regex

from unmask.core.errors import InputError, listing
from unmask.inputs.text.messages import Message, has_reasoning_blocks, tool_name
from unmask.inputs.text.parts import MAX_CHARACTERS, SPLITTERS
from unmask.inputs.text.splitting import Spans, sentences
from unmask.llm.trust.sources.agents.fields import EMPTY, Field, Path, fields_of
from unmask.llm.trust.sources.claims import Origin

UNITS = ("message", "document", "tool", *SPLITTERS)
_REMOVAL = (
    f'deleted. A text that loses everything reads "{EMPTY}", an earlier call loses only its arguments, and a tool '
    "only its descriptions"
)
_ASKS_TO_VERIFY = regex.compile(
    r"(?i)\b(?:(?:me|check|know) (?:if|whether)|(?:please|you) (?:confirm|verify)|fact-?check|true or false"
    r"|(?:right|true|correct)(?=\?))\b"
)
_JSON_STRING = regex.compile(r'"((?:[^"\\]|\\.)*+)"(\s*:)?')
#: A key with a space, or of three words such as "refund_this_order".
_PHRASE = regex.compile(r" |(?:(?:[_.-]|(?<=\p{Ll})\p{Lu})[^_.-]+?){2}")
_JSON_SCALAR = regex.compile(r'"(?:[^"\\]|\\.)*+"|(-?\d[\d.eE+-]*|true|false|null|\[\s*\]|\{\s*\})')
_JSON_ESCAPE = regex.compile(r"\\(?:u....|.)")
_JSON_ESCAPES = regex.compile(r'(?:\\(?:u[0-9a-fA-F]{4}|["\\/nt]))+')
_JSON_TOKEN = regex.compile(r'"(?:[^"\\]|\\.)*+"|[][{}]')


class Place(NamedTuple):
    """A document by its position in the user's list, and its character range in the first message."""

    position: int
    start: int
    end: int


@dataclass(frozen=True)
class Segment:
    """A stretch of a field. Those with the same `group` are one passage."""

    field: Field
    start: int
    end: int
    origin: Origin
    group: Hashable
    is_part: bool
    #: Held fixed at the user's wish, so that nothing may remove it.
    held: bool
    #: What takes its place.
    filler: str = ""

    @property
    def text(self) -> str:
        return self.field.text[self.start : self.end]


class Transcript:
    """`parts`, `documents` and `fixed` are as for `sources`, but a Place may stand for a text.

    With `only_documents`, a finer unit splits those alone.
    """

    def __init__(
        self,
        messages: list[Message],
        tools: list[Message],
        parts: Any = None,
        documents: Any = (),
        fixed: Any = (),
        only_documents: bool = False,
    ) -> None:
        self._body = {"messages": messages} | ({"tools": tools} if tools else {})
        #: Whether earlier turns hold blocks of reasoning. They are signed, so nothing can be removed from them.
        self.has_reasoning = has_reasoning_blocks(messages)
        self._fields, self._only_documents = fields_of(messages, tools), only_documents
        if (size := sum(len(field.text) for field in self._fields)) > MAX_CHARACTERS:
            raise InputError(f"The transcript has {size:,} characters; the limit is {MAX_CHARACTERS:,}.")
        if isinstance(parts, str) and parts not in UNITS:
            raise InputError(f"For a transcript, parts is one of {listing(UNITS)}, or a list of texts in it.")
        self._unit = (parts or "message") if isinstance(parts, str | None) else "span"
        # Not "message", whose number would be taken for its place in the list.
        self.unit, self.removal = "part" if self._unit == "message" else self._unit, _REMOVAL
        self._spans = self._find("parts", parts) if self._unit == "span" else {}
        self._documents = self._find("documents", documents)
        self._read_fixed(fixed, len(messages))
        self._segments = [segment for field in self._fields for segment in self._cut(field)]
        groups: dict[tuple[bool, Hashable], list[Segment]] = defaultdict(list)
        for segment in self._segments:
            groups[segment.is_part, segment.group].append(segment)
        self._parts = [group for (is_part, _), group in groups.items() if is_part]
        rest = [group for (is_part, _), group in groups.items() if not is_part]
        rest = [group for group in rest if regex.search(r"\w", self._label(group))]
        if not self._parts:
            raise InputError(
                f"The transcript has no {self._unit} that is free to be removed. Choose other parts, hold less fixed, "
                "or name the retrieved passages with documents."
            )
        self.parts, self.fixed = tuple(map(self._label, self._parts)), tuple(map(self._label, rest))
        #: Of the parts, and then of the fixed passages. A text that the user wrote anywhere is the user's.
        self.origins = tuple(
            "user" if any(segment.origin == "user" for segment in group) else group[0].origin
            for group in self._parts + rest
        )
        topics = [group[0].field.topic for group in self._parts + rest]
        #: In the same order, what a judge may take as evidence.
        self.evidence = tuple(map(_evidence, self.parts + self.fixed, self.origins, topics))
        #: In the same order, the position of each passage that is a Place. What is fixed inside a part has None.
        keys = [group[0].group for group in self._parts + rest]
        self.positions = [
            key.position if isinstance(key, Place) and keys.index(key) == i else None for i, key in enumerate(keys)
        ]
        asked = [segment for segment in self._segments if segment.origin == "user"]
        self.question = "".join(s.text for s in asked if s.field.message == asked[-1].field.message).strip()

    def describe(self) -> dict[str, Any]:
        """The fields of a result."""
        return {"unit": self.unit, "removal": self.removal, "fixed": self.fixed, "origins": self.origins}

    def build(self, mask: np.ndarray, empty: str = "") -> dict[str, Any]:
        """A request's "messages" and any "tools", with these parts kept. `empty` stands for the first that is not."""
        removed = [segment for kept, group in zip(mask, self._parts, strict=True) if not kept for segment in group]
        return self._without(removed, empty)

    def without_user(self) -> dict[str, Any] | None:
        """The request without the user's words, or the assistant's, which may restate them. None if they are held."""
        words = [segment for segment in self._segments if segment.origin in ("user", "assistant")]
        if any(segment.held and segment.origin == "user" for segment in words):
            return None
        return self._without([segment for segment in words if not segment.held])

    def _without(self, removed: list[Segment], first_filler: str = "") -> dict[str, Any]:
        body, cuts = deepcopy(self._body), defaultdict(list)
        for segment in removed:
            cuts[segment.field.path].append(segment)
        for (*keys, last), segments in cuts.items():
            field = segments[0].field
            text: Any = field.text
            for segment in sorted(segments, key=lambda segment: -segment.start):
                is_filled = segment is removed[0] and field.blank == EMPTY
                text = text[: segment.start] + ((is_filled and first_filler) or segment.filler) + text[segment.end :]
            holder: Any = body
            reduce(getitem, keys, holder)[last] = text if text.strip() else deepcopy(field.blank)
        return body

    def _label(self, group: list[Segment]) -> str:
        field = group[0].field
        name = f"{tool_name(self._body['tools'][int(field.path[1])])}: " if field.origin == "tool" else ""
        texts = (_unescaped(segment.text) if segment.field.is_json else segment.text for segment in group)
        return name + "\n".join(dict.fromkeys(text.strip() for text in texts))

    def _find(self, argument: str, texts: Any) -> dict[Path, list[tuple[int, int, Hashable]]]:
        """Every place of each text, as it is or as JSON writes it. Of two that overlap, the longer is taken."""
        texts = [texts] if isinstance(texts, str) else list(texts) if isinstance(texts, Iterable) else [texts]
        given = [text for text in texts if isinstance(text, Place)]
        texts = [text for text in texts if not isinstance(text, Place)]
        if not all(isinstance(text, str) and text.strip() for text in texts):
            raise InputError(f"{argument} is a list of texts that stand in the messages, and none may be empty.")
        texts = [text.strip() for text in texts]
        forms = {json.dumps(text, ensure_ascii=ascii)[1:-1]: text for text in texts for ascii in (False, True)}
        forms |= {text: text for text in texts}
        pattern = regex.compile(r"(?:(?<![0-9A-Za-z])|(?<=\\[nt])|(?![0-9A-Za-z]))\L<forms>", forms=list(forms))
        found: dict[Path, list[tuple[int, int, Hashable]]] = defaultdict(list)
        for field in self._fields if texts else ():
            if field.origin != "tool call":
                found[field.path] = [(*match.span(), forms[match[0]]) for match in pattern.finditer(field.text)]
        if missing := set(texts) - {text for places in found.values() for *_, text in places}:
            raise InputError(
                f"{argument} holds {listing(sorted(missing), 3)}, which is in no message, or only inside another of "
                "its texts. Copy it exactly."
            )
        found["messages", 0, "content"] += [(place.start, place.end, place) for place in given]
        return found

    def _read_fixed(self, fixed: Any, messages: int) -> None:
        items = list(fixed) if isinstance(fixed, Iterable) and not isinstance(fixed, str) else [fixed]
        positions = [int(item) for item in items if isinstance(item, Integral)]
        if not all(-messages <= position < messages for position in positions):
            raise InputError(f"fixed names a message that is not there. They are numbered from 0 to {messages - 1}.")
        self._fixed_messages = {position % messages for position in positions}
        self._fixed_origins = {item for item in items if isinstance(item, str) and item in get_args(Origin)}
        texts = [item for item in items if not isinstance(item, Integral) and item not in get_args(Origin)]
        self._fixed_texts = self._find("fixed", texts)

    def _cut(self, field: Field) -> Iterator[Segment]:
        is_json = field.is_json
        documents, spans, fixed = (
            places.get(field.path, []) for places in (self._documents, self._spans, self._fixed_texts)
        )
        items = _records(field.text) if is_json and self._unit == "document" and not (documents or fixed) else []
        marks: list[Any] = [*documents, *spans, *fixed, *items]
        for start, end in pairwise(sorted({0, len(field.text), *(edge for mark in marks for edge in mark[:2])})):
            document, span, item = (_covering(places, start) for places in (documents, spans, items))
            origin = "document" if document else field.origin
            held = bool(_covering(fixed, start)) or field.message in self._fixed_messages
            held |= origin in self._fixed_origins or (
                field.origin == "tool result" and field.origin in self._fixed_origins
            )
            is_part = {
                "span": bool(span),
                "tool": origin == "tool",
                "document": origin == "document" or (origin == "tool result" and not documents),
            }.get(self._unit, origin == "document" or not self._only_documents)
            group: Hashable = (field.path, start) if item else (span and span[2]) or (document and document[2])
            pieces = [(start, end)]
            if splits := is_part and not held and self._unit in SPLITTERS and origin != "tool call":
                pieces = _pieces(field.text, start, end, self._unit, is_json)
            elif is_json and marks and not (item or document or span):  # its structure must stay
                pieces = _pieces(field.text, start, end, None, is_json) if is_part and not held else pieces
            fillers = dict.fromkeys(pieces, "{}" if item else "")
            if is_json and pieces != [(start, end)]:  # numbers, booleans, nulls and empty values lie in no string
                fillers |= {
                    match.span(): f'"{EMPTY}"' if match[1] == "null" else "null"
                    for match in _JSON_SCALAR.finditer(field.text)
                    if match[1] and start <= match.start() and match.end() <= end
                }
            for (a, b), filler in sorted(fillers.items()):
                if field.text[a:b].strip():
                    own = (field.path, a) if splits else group or field.owner
                    yield Segment(field, a, b, origin, own, is_part and not held, held, filler)


def _evidence(text: str, origin: Origin, topic: str) -> str:
    """The model's earlier words are none. A user's message counts up to its closing questions, after pasted text."""
    if origin == "user":
        spans = sentences(text, line_breaks=True)
        if any(_ASKS_TO_VERIFY.search(text, start, end) for start, end in spans[-2:]):
            spans = spans[:-2]  # the request, and the statement before or after it
        return text[: max((end for _, end in spans if text[end - 1] not in "?？؟"), default=0)]
    return "" if origin in ("assistant", "tool call") else f"{topic}\n{text}".lstrip()


def _unescaped(text: str) -> str:
    """JSON's strings as a judge or a person reads them."""
    return _JSON_ESCAPES.sub(lambda match: json.loads(f'"{match[0]}"').encode(errors="replace").decode(), text)


def _covering(places: Sequence[Any], position: int) -> Any:
    return next((place for place in places if place[0] <= position < place[1]), None)


def _pieces(text: str, start: int, end: int, unit: str | None, is_json: bool) -> Spans:
    """The units of a stretch. In JSON they lie inside its strings and cut no escape, so what is left still parses.

    A key counts as a string only if it is a phrase.
    """
    stretches = [(start, end)]
    if is_json:
        values = [match.span(1) for match in _JSON_STRING.finditer(text) if not match[2] or _PHRASE.search(match[1])]
        stretches = [(max(a, start), min(b, end)) for a, b in values if a < end and start < b]
        text = _JSON_ESCAPE.sub(lambda match: " \n" if match[0] == r"\n" else "x" * len(match[0]), text)
    if unit is None:
        return stretches
    return [(first + a, first + b) for first, last in stretches for a, b in SPLITTERS[unit](text[first:last])]


def _records(text: str) -> Spans:
    """The outermost objects that are items of a list, in a JSON text."""
    spans, opened = [], list[tuple[str, int]]()
    for token in _JSON_TOKEN.finditer(text):
        if token[0] in ("[", "{"):
            opened.append((token[0], token.start()))
        elif token[0] in ("]", "}"):
            kind, start = opened.pop()
            around = "".join(bracket for bracket, _ in opened)
            if kind == "{" and around.endswith("[") and "[{" not in around:
                spans.append((start, token.end()))
    return spans
