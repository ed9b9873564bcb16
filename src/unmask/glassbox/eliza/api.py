"""ELIZA (Weizenbaum, 1966), with every reply's rules on show."""

import os
from collections import Counter, deque
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

from unmask.core.errors import InputError, listing
from unmask.glassbox.eliza.matching import DELIMITERS, decompose, join_words, memory_index, reassemble, tokenize
from unmask.glassbox.eliza.result import Reply
from unmask.glassbox.eliza.script import Entry, Script
from unmask.report.steps import Step
from unmask.report.words import name, printable

_LONGEST_INPUT, _LONGEST_SCRIPT = 20_000, 2_000_000  # characters
_MOST_JUMPS = 200


class Eliza:
    """One conversation. `script` is a file or the text of a script; by default ours, about being stuck on a task."""

    def __init__(self, script: str | os.PathLike[str] | None = None) -> None:
        self._script = _read(script)
        self.greeting = self._script.greeting
        self.reset()

    def reset(self) -> None:
        """Start the conversation again."""
        self._counter = 1
        self._memory: deque[str] = deque()
        self._uses: Counter[tuple[str, int]] = Counter()

    def reply(self, text: str) -> Reply:
        """The next reply. It depends on the earlier ones: replies take turns, and some remarks are remembered."""
        if not isinstance(text, str):
            raise InputError(f"ELIZA replies to a string, not to a {type(text).__name__}.")
        if len(text) > _LONGEST_INPUT:
            raise InputError(f"The text has {len(text):,} characters, and ELIZA reads at most {_LONGEST_INPUT:,}.")
        self._counter = self._counter % 4 + 1
        steps: list[Step] = []
        words, stack = self._scan(text, steps)
        if not stack and self._counter == 4 and self._memory:
            answer, rule = self._memory.popleft(), ("MEMORY", "", "")
            steps.append(Step("Recall", "On every fourth turn, the oldest memory stands in for a keyword.", answer))
        else:
            answer, rule = self._transform(words, stack, steps)
        return Reply(text, answer, *rule, tuple(self._memory), tuple(steps))

    def chat(self, steps: bool = True, read: Callable[[str], str] = input) -> None:
        """Talk in the terminal until the input ends, or is "quit"."""
        from rich.console import Console

        from unmask.report.blocks import Page
        from unmask.report.terminal import show

        print(printable(self.greeting))
        while True:
            try:
                text = read("> ")
            except EOFError:
                return
            if text.strip().lower() in ("quit", "exit"):
                return
            if not text.strip():
                continue
            try:
                reply = self.reply(text)
            except InputError as error:
                print(printable(str(error)))
                continue
            if steps:
                show(Page("", reply.page().blocks), Console())
                print()
            print(printable(reply.text), flush=True)

    def _scan(self, text: str, steps: list[Step]) -> tuple[list[str], deque[str]]:
        """The first clause that has a keyword, with its words swapped, and its keywords in the order to try."""
        clause: list[str] = []
        words: list[str] = []
        stack: deque[str] = deque()
        top, entries = 0, self._script.entries
        for word in tokenize(text):
            if word in DELIMITERS:
                if stack:
                    break
                clause, words = [], []
                continue
            entry = entries.get(word, Entry()) if word != "NONE" else Entry()
            if entry.is_keyword:
                (stack.appendleft if entry.rank > top else stack.append)(word)
                top = max(top, entry.rank)
            clause.append(word)
            words.append(entry.substitute or word)
        if not stack:
            steps.append(Step("Scan", "No word is a keyword."))
            return words, stack
        steps.append(Step("Scan", "Keep the first clause that has a keyword.", " ".join(clause)))
        if swaps := dict.fromkeys(f"{old} → {new}" for old, new in zip(clause, words, strict=True) if old != new):
            steps.append(Step("Swap words", f"{', '.join(swaps)}.", " ".join(words)))
        ranked = ", ".join(f"{word} (rank {entries[word].rank})" for word in stack)
        steps.append(Step("Stack the keywords", "One that outranks all before it goes on top.", ranked))
        return words, stack

    def _transform(self, words: list[str], stack: deque[str], steps: list[Step]) -> tuple[str, tuple[str, str, str]]:
        entries = self._script.entries
        for _ in range(len(stack) + _MOST_JUMPS):
            keyword = stack.popleft() if stack else "NONE"
            steps.append(Step(f"Keyword {name(keyword)}", "The script's last resort." if keyword == "NONE" else ""))
            if keyword == self._script.memory_keyword:
                self._remember(words, steps)
            entry = entries[keyword]
            fits = ((index, decompose(pattern, words, entries)) for index, (pattern, _) in enumerate(entry.rules))
            index, parts = next((fit for fit in fits if fit[1] is not None), (0, None))
            if parts is None:
                onward = f"Go to {name(entry.link)}." if entry.link else "Take the next keyword."
                steps.append(Step("No pattern fits" if entry.rules else "Jump", onward, depth=1))
                stack.extendleft([entry.link] if entry.link else [])
                continue
            pattern, replies = entry.rules[index]
            captured = "  ".join(f"{place}=[{' '.join(part)}]" for place, part in enumerate(parts, 1))
            steps.append(Step("Pattern", f"{pattern.text} is the first that fits.", captured, 1))
            turn = self._uses[keyword, index] % len(replies)
            self._uses[keyword, index] += 1
            chosen = replies[turn]
            reassembled = reassemble(chosen.words, parts)
            detail = f"{chosen.text} has its turn, as number {turn + 1} of {len(replies)}."
            steps.append(Step("Reassembly", detail, join_words(reassembled), 1))
            if chosen.link:
                stack.appendleft(chosen.link)
                words = reassembled if chosen.words else words
            elif chosen.words:
                return join_words(reassembled), (keyword, pattern.text, chosen.text)
            if len(words) > _LONGEST_INPUT:
                break
        raise InputError(f"{self._script.source} goes round in circles at {listing([keyword])}. Check its jumps.")

    def _remember(self, words: list[str], steps: list[Step]) -> None:
        index = memory_index(words[-1] if words else "")
        pattern, template = self._script.memories[index]
        if (parts := decompose(pattern, words, self._script.entries)) is not None:
            self._memory.append(join_words(reassemble(template.words, parts)))
            detail = f"A hash of the last word picks memory rule {index + 1} of 4."
            steps.append(Step("Remember", detail, self._memory[-1], 1))


def _read(script: str | os.PathLike[str] | None) -> Script:
    if script is None:
        return Script(files("unmask.glassbox.eliza").joinpath("duck.txt").read_text(encoding="utf-8"))
    if not isinstance(script, str | os.PathLike):
        raise InputError(f"A script is a path or a text, not a {type(script).__name__}.")
    if isinstance(script, str) and ("\n" in script or script.lstrip()[:1] in "(;"):
        text, source = script, "The script"
    else:
        source = str(script)
        try:
            with Path(script).expanduser().open(encoding="utf-8") as file:
                text = file.read(_LONGEST_SCRIPT + 1)
        except (OSError, ValueError) as error:
            why = getattr(error, "strerror", "it is not UTF-8 text")
            raise InputError(f"Cannot read the script {source!r}: {why}. Check the file.") from error
    if len(text) > _LONGEST_SCRIPT:
        raise InputError(f"{source} has more than {_LONGEST_SCRIPT:,} characters. Check that it is an ELIZA script.")
    return Script(text, source)
