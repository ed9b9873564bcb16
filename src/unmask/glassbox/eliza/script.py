"""Read an ELIZA script in the list notation of Weizenbaum's 1966 paper."""

import re
from dataclasses import dataclass, field
from typing import NoReturn

from unmask.core.errors import InputError, listing

_TOKEN = re.compile(r"[()=]|[^\s()=]+")
_NUMBER = re.compile("[0-9]{1,6}")
_DEEPEST = 8


class _List(list["str | _List"]):
    line = 1

    def __str__(self) -> str:
        return f"({' '.join(map(str, self))})".replace("(= ", "(=")


@dataclass(frozen=True)
class Pattern:
    #: A count of words (0 for any), or the words of which one must come. A word "/TAG" stands for all with the tag.
    elements: tuple[int | frozenset[str], ...]
    text: str


@dataclass(frozen=True)
class Reassembly:
    """Words alone are a reply, a link alone a jump, both a PRE, and neither a NEWKEY."""

    words: tuple[str | int, ...]
    link: str | None
    text: str


@dataclass
class Entry:
    substitute: str | None = None
    rank: int = 0
    tags: frozenset[str] = frozenset()
    rules: list[tuple[Pattern, list[Reassembly]]] = field(default_factory=list)
    #: Where to go if no pattern fits.
    link: str | None = None

    @property
    def is_keyword(self) -> bool:
        return bool(self.rules or self.link)


class Script:
    def __init__(self, text: str, source: str = "The script") -> None:
        self.source = source
        self.entries: dict[str, Entry] = {}
        self.memory_keyword: str | None = None
        self.memories: list[tuple[Pattern, Reassembly]] = []
        self._references: list[tuple[str, _List]] = []
        lists = self._parse_lists(text)
        if not lists:
            self._fail(1, "there is nothing here. A script starts with a greeting in brackets")
        self.greeting = " ".join(self._words(lists[0], "the greeting, which comes first,"))
        for node in filter(None, lists[1:]):
            (self._memory if node[0] == "MEMORY" else self._entry)(node)
        known = {word for word, entry in self.entries.items() if entry.is_keyword}
        known |= {tag for entry in self.entries.values() for tag in entry.tags}
        for word, where in self._references:
            if word not in known:
                lack = "no word has that tag" if word.startswith("/") else "that is not a keyword with rules"
                self._fail(where.line, f"this refers to {listing([word])}, but {lack}")
        if "NONE" not in self.entries:
            self._fail(lists[-1].line, "the script ends without a NONE rule. Add one, such as (NONE ((0) (GO ON)))")

    def _fail(self, line: int, problem: str) -> NoReturn:
        raise InputError(f"{self.source}, line {line}: {problem}.")

    def _parse_lists(self, text: str) -> list[_List]:
        done: list[_List] = []
        nest: list[_List] = []
        for line, content in enumerate(re.split("\r\n?|\n", text.removeprefix("\ufeff")), 1):
            for token in _TOKEN.findall(content.partition(";")[0].upper().replace("’", "'")):
                if token == "(":
                    opened = _List()
                    opened.line = line
                    (nest[-1] if nest else done).append(opened)
                    nest.append(opened)
                    if len(nest) > _DEEPEST:
                        self._fail(line, "brackets are nested too deeply. Look for a missing ) above")
                elif nest and token == ")":
                    nest.pop()
                elif nest:
                    nest[-1].append(token)
                elif token != "START":
                    self._fail(line, f"{listing([token])} stands outside any list. Look for a ) too many")
        if nest:
            self._fail(nest[-1].line, "a ( here is never closed")
        return done

    def _words(self, node: _List, what: str) -> list[str]:
        if not all(isinstance(word, str) for word in node):
            self._fail(node.line, f"{what} holds only words, but this has a list inside. Look for a missing )")
        return list(map(str, node))

    def _entry(self, node: _List) -> None:
        word, *rest = node
        if not isinstance(word, str) or word == "=":
            self._fail(node.line, "a rule starts with its keyword")
        if word in self.entries:
            self._fail(node.line, f"{listing([word])} already has a rule. Join the two")
        entry = self.entries[word] = Entry()
        items = iter(rest)
        for item in items:
            if item == "=" and isinstance(following := next(items, None), str):
                entry.substitute = following
            elif item == "DLIST" and isinstance(tags := next(items, None), _List):
                entry.tags = self._choice(tags, "/")
            elif isinstance(item, str):
                if not _NUMBER.fullmatch(item):
                    self._fail(node.line, f"{listing([item])} is not a rank, = WORD, DLIST(/TAG) or a list of replies")
                entry.rank = int(item)
            elif entry.link:
                self._fail(item.line, f"nothing after (={entry.link}) can be reached. Put that last")
            elif item[:1] == ["="]:
                entry.link = self._link(item)
            else:
                entry.rules.append(self._rule(item))
        if word == "NONE":
            self._check_fallback(entry, node.line)

    def _rule(self, node: _List) -> tuple[Pattern, list[Reassembly]]:
        lists = [part for part in node if isinstance(part, _List)]
        if len(lists) != len(node) or len(lists) < 2:
            self._fail(node.line, "expected a pattern and its replies, as in ((0 WORD 0) (A REPLY))")
        pattern = self._pattern(lists[0])
        return pattern, [self._reassembly(part, pattern) for part in lists[1:]]

    def _check_fallback(self, entry: Entry, line: int) -> None:
        plain = all(reply.words and not reply.link for _, replies in entry.rules for reply in replies)
        if not (plain and any(pattern.elements == (0,) for pattern, _ in entry.rules)):
            self._fail(line, "NONE is the last resort, so it needs the pattern (0), and only plain replies")

    def _memory(self, node: _List) -> None:
        rules = [rule for rule in node[2:] if isinstance(rule, _List) and rule.count("=") == 1]
        if self.memories or len(node) != 6 or len(rules) != 4 or not isinstance(node[1], str):
            self._fail(node.line, "there is one MEMORY, with a keyword and four lists such as (0 YOUR 0 = YOU SAID 3)")
        self.memory_keyword = node[1]
        self._references.append((node[1], node))
        for rule in rules:
            before, after = _List(rule[: rule.index("=")]), _List(rule[rule.index("=") + 1 :])
            before.line = after.line = rule.line
            pattern = self._pattern(before)
            self.memories.append((pattern, Reassembly(self._template(after, pattern), None, str(after))))

    def _choice(self, node: _List, marks: str) -> frozenset[str]:
        text = " ".join(self._words(node, "a choice of words or tags"))
        if not text[1:].split() or text[0] not in marks:
            expected = "(* WORD WORD) or (/TAG)" if "*" in marks else "(/TAG)"
            self._fail(node.line, f"expected {expected}, not {listing([node])}")
        return frozenset(f"/{word}" if text[0] == "/" else word for word in text[1:].split())

    def _pattern(self, node: _List) -> Pattern:
        if not node:
            self._fail(node.line, "a pattern is empty. (0) fits anything")
        elements: list[int | frozenset[str]] = []
        for item in node:
            if isinstance(item, _List):
                elements.append(choice := self._choice(item, "*/"))
                self._references += [(tag, item) for tag in sorted(choice) if tag.startswith("/")]
            else:
                elements.append(int(item) if _NUMBER.fullmatch(item) else frozenset([item]))
        return Pattern(tuple(elements), str(node))

    def _link(self, node: _List) -> str:
        if len(node) != 2 or node[0] != "=" or not isinstance(node[1], str) or node[1].startswith("/"):
            self._fail(node.line, "a jump names one keyword, as in (=WORD)")
        self._references.append((node[1], node))
        return node[1]

    def _reassembly(self, node: _List, pattern: Pattern) -> Reassembly:
        match node:
            case ["NEWKEY"]:
                return Reassembly((), None, str(node))
            case ["=", *_]:
                return Reassembly((), self._link(node), str(node))
            case ["PRE", _List() as template, _List() as link]:
                return Reassembly(self._template(template, pattern), self._link(link), str(node))
        return Reassembly(self._template(node, pattern), None, str(node))

    def _template(self, node: _List, pattern: Pattern) -> tuple[str | int, ...]:
        words = tuple(int(word) if _NUMBER.fullmatch(word) else word for word in self._words(node, "a reply"))
        if not words:
            self._fail(node.line, "a reply is empty")
        for word in words:
            if isinstance(word, int) and not 1 <= word <= len(pattern.elements):
                self._fail(node.line, f"a reply uses part {word}, but its pattern has 1 to {len(pattern.elements)}")
        return words
