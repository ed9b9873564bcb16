"""Whether a model's answers to one question mean the same."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from unmask.core.fields import freeze
from unmask.core.result import Result
from unmask.report.blocks import Bar, Bars, Block, Fold, Folds, Page, Prose, Table, Verdict
from unmask.report.words import count, label, name, number, series
from unmask.workflows.explain.page import settings_table

if TYPE_CHECKING:
    import pandas as pd

_MIN_AGREEMENT, _SHOWN = 0.8, 8
_LEVELS: dict[str, Any] = {"consistent": "good", "mixed": "caution", "inconsistent": "bad"}
_HEADLINES = {
    "consistent": "The answers agree",
    "mixed": "The answers partly agree",
    "inconsistent": "The answers disagree",
    "unclear": "It is unclear whether the answers agree",
    "unanswered": "The model mostly gave no answer",
}
_NON_ANSWERS = {
    "empty": "Empty, or only reasoning",
    "refusal": "Refused or did not know",
    "echo": "Only repeated the question",
}
_SAME = "two are one answer if each follows from the other, or if one only adds an aside, which may be wrong."
_GROUPINGS = {
    "exact": "There was no judge of meaning, so only identical answers were joined. The entropy may be too high.",
    "words": "Answers were grouped by their words, with rules for English.",  # only in results of earlier versions
    "chat": f"Answers were grouped by asking {{}}: {_SAME}",
    "entailment": f"Answers were grouped by the entailment model {{}}: {_SAME}",
    "function": "Answers were grouped by the function {}.",
}
_FORMS = {
    "chat": "The question was asked as a chat message.",
    "question": "The model has no chat template, so it continued “Q: … A:” to the end of a sentence.",
    "continuation": "The model continued the prompt to the end of a sentence.",
    "function": "The function did its own sampling. One that always returns the same text agrees with itself.",
}


@dataclass(frozen=True)
class Group:
    """Answers of one meaning. An "empty" answer, a "refusal" or an "echo" of the question is a group by itself."""

    kind: str
    #: Places in `answers`; the first is the typical one.
    members: tuple[int, ...]

    def __post_init__(self) -> None:
        freeze(self)


@dataclass(frozen=True, eq=False, repr=False)
class Consistency(Result):
    """Sampled answers, grouped by meaning. Agreement is not truth."""

    #: The prompt, then its paraphrases; and the same number of answers to each, in that order.
    prompts: tuple[str, ...]
    answers: tuple[str, ...]
    #: Real answers first, largest first.
    groups: tuple[Group, ...]
    #: Two places in `groups`, and why they cannot both hold.
    contradictions: tuple[tuple[int, int, str], ...]
    #: "entailment", "chat", "function" or "exact"; and the name of that model or function.
    grouping: str
    judge: str
    #: How the prompt was put: "chat", "question", "continuation" or "function".
    form: str
    #: How many answers ran into the limit on tokens.
    cut: int
    temperature: float | None
    seed: int
    model: str
    #: Settings against a cut distribution, such as "top_k", that a server did not accept.
    refused_settings: tuple[str, ...] = ()
    #: Places in `groups` that may agree with the first: one of the two only adds detail, or there was no verdict.
    undecided: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        members = sorted(member for group in self.groups for member in group.members)
        self._require(self.prompts and self.answers, "it needs a prompt and answers")
        self._require(len(self.answers) % len(self.prompts) == 0, "each prompt must have as many answers")
        self._require(members == list(range(len(self.answers))), "each answer must be in one group")
        self._require(
            all(g.members and g.kind in ("answer", *_NON_ANSWERS) for g in self.groups), "a group is not valid"
        )
        self._require(all(0 <= i < j < len(self.groups) for i, j, _ in self.contradictions), "a group is missing")
        self._require(all(0 < i < len(self.groups) for i in self.undecided), "a group is missing")
        self._require(self.grouping in _GROUPINGS and self.form in _FORMS, "grouping or form is unknown")

    @property
    def samples(self) -> int:
        return len(self.answers) // len(self.prompts)

    @property
    def entropy(self) -> float:
        """Semantic entropy in nats, from the groups' shares of the answers."""
        total = len(self.answers)
        return sum(len(group.members) / total * math.log(total / len(group.members)) for group in self.groups)

    @property
    def answer(self) -> str | None:
        """The commonest answer, if there is any."""
        return self._text(self._meanings[0]) if self._meanings else None

    @property
    def agreement(self) -> float:
        """The share of all answers that mean the same as the commonest."""
        return len(self._meanings[0].members) / len(self.answers) if self._meanings else 0.0

    @property
    def verdict(self) -> str:
        """One of "consistent", "mixed", "inconsistent", "unclear" and "unanswered"."""
        if 2 * sum(len(group.members) for group in self._meanings) < len(self.answers):
            return "unanswered"
        if self.agreement >= _MIN_AGREEMENT and not self._differs_by_wording:
            return "consistent"
        at_most = (len(self._meanings[0].members) + self._undecided_answers) / len(self.answers)
        if self.undecided and (at_most >= _MIN_AGREEMENT or self.agreement <= 0.5 < at_most):
            return "unclear"
        return "mixed" if self.agreement > 0.5 else "inconsistent"

    @property
    def _undecided_answers(self) -> int:
        return sum(len(self.groups[i].members) for i in self.undecided)

    @property
    def _meanings(self) -> list[Group]:
        return [group for group in self.groups if group.kind == "answer"]

    @property
    def _differs_by_wording(self) -> bool:
        """Whether, in some wording, most answers agree on something else."""
        tallies = (Counter(member // self.samples for member in group.members) for group in self._meanings[1:])
        return any(2 * max(tally.values()) > self.samples for tally in tallies)

    @property
    def _wording_matters(self) -> bool:
        """Whether some answer's count in one wording is more than chance would give, at 5% over all comparisons."""
        from scipy.stats import hypergeom

        total, risk = len(self.answers), 0.05 / (len(self.prompts) * len(self._meanings))
        return any(
            hypergeom.sf(size - 1, total, len(group.members), self.samples) <= risk
            for group in self._meanings
            for size in Counter(member // self.samples for member in group.members).values()
        )

    def _text(self, group: Group) -> str:
        return self.answers[group.members[0]]

    def page(self) -> Page:
        asked = f"Asked {count(self.samples, 'time')}"
        asked += f" in each of {len(self.prompts)} wordings." if self.prompts[1:] else ", in one wording."
        prompt = " ".join(self.prompts[0].split())
        asked = f"“{name(prompt if len(prompt) <= 90 else '…' + prompt[-88:])}” {asked}"
        return Page("Whether the model agrees with itself", tuple(self._blocks()), label(self.model, 100), asked)

    def _blocks(self) -> Iterator[Block]:
        total, meanings = len(self.answers), self._meanings
        non_answers = Counter(group.kind for group in self.groups if group.kind != "answer")
        reason = f"No two of the {total} answers were judged to mean the same."
        if meanings and len(meanings[0].members) > 1:
            reason = f"{len(meanings[0].members)} of {total} answers mean the same as “{name(self.answer)}”"
            reason += "" if reason[-3] in ".!?…" else "."
        if self.undecided:
            doubt = (
                "meanings were not compared" if self.grouping == "exact" else "details differ, or there is no verdict"
            )
            reason += f" {count(self._undecided_answers, 'other')} may agree: {doubt}."
        if self.verdict != "unclear" and self._differs_by_wording and self._wording_matters:
            reason += " The answer changes with the wording."
        if non_answers:
            reason += f" {non_answers.total()} gave no answer."
        reason += " Agreement is not truth: a model can give the same wrong answer every time."
        yield Verdict(_LEVELS.get(self.verdict, "unknown"), _HEADLINES[self.verdict], reason)

        sizes = [(label(self._text(group), 70), len(group.members), False) for group in meanings[:_SHOWN]]
        sizes += [(_NON_ANSWERS[kind], size, True) for kind, size in non_answers.items()]
        yield Bars(
            tuple(Bar(text, size / total, f"{size} of {total}", muted=muted) for text, size, muted in sizes),
            reach=(1.0,),
            rest=f"And {count(len(meanings[_SHOWN:]), 'other answer')}." if len(meanings) > _SHOWN else "",
            title="Answers by meaning",
            caption=f"Semantic entropy: {number(self.entropy)} nats. It is 0 if all agree, and "
            f"{number(math.log(total))} if no two do.",
        )
        if self.contradictions:
            quoted = [f"“{name(self._text(group))}”" for group in self.groups]
            lines = (
                f"It said both {quoted[i]} and {quoted[j]}: {label(why)}." for i, j, why in self.contradictions[:3]
            )
            yield Prose(tuple(lines), title="Possible contradictions")
        if self.prompts[1:]:
            header = ("Wording", "Commonest answer", "How often")
            yield Table(tuple(map(self._wording, range(len(self.prompts)))), header, title="By wording")
        folds = tuple(self._fold(label(self._text(group)), group.members) for group in meanings[:_SHOWN])
        shown = {member for group in meanings[:_SHOWN] for member in group.members}
        if rest := tuple(member for member in range(total) if member not in shown):
            folds += (self._fold("The rest", rest),)
        yield Folds(folds, title="Every answer", audience="expert")
        facts = {"semantic_entropy": self.entropy, "agreement": self.agreement, "meanings": len(meanings)}
        sampling = {} if self.temperature is None else {"temperature": self.temperature, "seed": str(self.seed)}
        yield settings_table(list((facts | {"grouped_by": self.grouping} | sampling).items()))
        yield Prose(self._notes(), title="Good to know")

    def _notes(self) -> tuple[str, ...]:
        total = len(self.answers)
        notes = [_GROUPINGS[self.grouping].format(name(self.judge)), *self.notes, _FORMS[self.form]]
        if len(self._meanings) < len(self.groups):
            notes.append("Empty answers, refusals and echoes of the question agree with nothing.")
        if not self.prompts[1:]:
            notes.append("No paraphrases were given, so another wording may get another answer.")
        if self.cut:
            notes.append(f"{self.cut} of the answers were cut short by the limit on tokens.")
        if self.refused_settings:
            notes.append(
                f"The server did not accept {series([label(setting) for setting in self.refused_settings])}. "
                "If it cuts the distribution by defaults of its own, answers agree more than the model's would."
            )
        if (self.temperature or 1) < 1:
            notes.append("A temperature below 1 makes answers agree more.")
        if total < 5:
            notes.append(f"{total} answers are too few to say much.")
        return tuple(notes)

    def _wording(self, index: int) -> tuple[str, str, str]:
        sizes = [(sum(member // self.samples == index for member in g.members), g) for g in self._meanings]
        size, group = max(sizes, key=lambda pair: pair[0], default=(0, self.groups[0]))
        answer = label(self._text(group), 120) if size else "(none)"
        return label(self.prompts[index], 160), answer, f"{size} of {self.samples}"

    def _fold(self, heading: str, members: tuple[int, ...]) -> Fold:
        tally = Counter(self.answers[member] for member in members)
        rows = tuple((f"{size}×", label(text, 600)) for text, size in tally.most_common())
        return Fold(heading, count(len(members), "answer"), (Table(rows),))

    def to_frame(self) -> "pd.DataFrame":
        """A row for each answer."""
        import pandas as pd

        homes = {member: (place, group.kind) for place, group in enumerate(self.groups) for member in group.members}
        rows = [(self.prompts[i // self.samples], answer, *homes[i]) for i, answer in enumerate(self.answers)]
        return pd.DataFrame(rows, columns=["prompt", "answer", "group", "kind"])

    def __repr__(self) -> str:
        return f"<Consistency: {self.verdict}, {count(len(self.answers), 'answer')}, entropy {number(self.entropy)}>"
