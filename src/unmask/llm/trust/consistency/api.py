"""Ask many times, and see whether the answers mean the same (semantic entropy; Kuhn et al. 2023)."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from unmask.core import progress
from unmask.core.arguments import seed_of, temperature_of, whole_number
from unmask.core.errors import InputError, ModelError
from unmask.llm.backends import SamplingOptions, open_backend
from unmask.llm.client import Client, Connection
from unmask.llm.trust.consistency.grouping import Grouper
from unmask.llm.trust.consistency.result import Consistency, Group
from unmask.llm.trust.judge.base import Judge
from unmask.llm.trust.judge.loading import NoDefaultJudgeError, open_judge

MAX_ANSWERS, MAX_TOKENS, MAX_CHARACTERS = 2_000, 32_768, 200_000
_COMPARED = 5  # the largest groups, among which contradictions are sought


def consistency(
    model: Any,
    prompt: Any,
    paraphrases: Iterable[Any] | None = None,
    samples: int = 10,
    *,
    judge: Any = None,
    temperature: float = 1.0,
    length: int | None = None,
    chat: bool | None = None,
    server: str | None = None,
    api_key: str | None = None,
    timeout: float = 60.0,
    concurrency: int | None = None,
    cache: bool | str | Path = True,
    seed: int = 0,
) -> Consistency:
    """Ask `prompt` and each of its `paraphrases` `samples` times, and group the answers by meaning.

    `model` is a causal language model, a function from a prompt to its reply, or the name of a model at the
    OpenAI-compatible address `server`. `judge` says whether two answers mean the same: an entailment model (there is
    a default), "self" for the server's model, a function, or False to join only identical answers.
    `chat=False` has a model continue the prompt as it stands.
    No paraphrases are made up: one that shifted the meaning would show as the model's inconsistency.
    """
    if not isinstance(paraphrases, Iterable | None):
        raise InputError("paraphrases is a list of other wordings of the prompt. None are made up for you.")
    prompts = [prompt, *([paraphrases] if isinstance(paraphrases, str) else () if paraphrases is None else paraphrases)]
    questions = [_question(wording) for wording in prompts]
    if len({str(wording).strip() for wording in prompts}) < len(prompts):
        raise InputError("A paraphrase is the same as the prompt or as another. Drop it, or reword it.")
    _check_arguments(len(prompts), samples, temperature, length, seed)
    connection = Connection(server, api_key, timeout, concurrency, cache)
    backend = open_backend(model, prompts, SamplingOptions(samples, float(temperature), length, chat), connection)
    judge, notes = _open_judge(judge, model, connection)

    replies, total = [], samples * len(prompts)
    progress.report("Asking the model", 0, total)
    for reply in backend.replies(np.random.default_rng(seed)):
        replies.append(reply)
        progress.report("Asking the model", len(replies), total)
    if (longest := max(len(reply.text) for reply in replies)) > MAX_CHARACTERS:
        raise ModelError(f"An answer has {longest:,} characters; the limit is {MAX_CHARACTERS:,}. Ask for short ones.")
    # A reply that calls tools is its calls. Its text, such as "Let me check", only announces them.
    calls = ["\n".join(sorted(call.written(sort_keys=True)[0] for call in reply.tool_calls)) for reply in replies]
    answers = [called or text for called, text in zip(calls, backend.answers(replies), strict=True)]
    cut, withheld = sum(reply.cut for reply in replies), [reply.withheld for reply in replies]
    if not any(answers) and not any(withheld):
        if cut:
            raise ModelError(
                f"{backend.name} ran out of tokens in {cut} of {total} replies, and none holds an answer that can be "
                "told from unfinished reasoning. Raise length."
            )
        raise ModelError(
            f"All {total} answers of {backend.name} are empty, apart from any reasoning. Reword the prompt, so that it "
            "asks for more, or let the model write for longer."
        )

    grouper = Grouper(judge, questions, set(filter(None, calls)))
    with judge.session() if judge else nullcontext():
        groups = grouper.group(["" if hidden else answer for answer, hidden in zip(answers, withheld, strict=True)])
        groups = [Group("refusal", group.members) if withheld[group.members[0]] else group for group in groups]
        typical = [answers[group.members[0]] for group in groups if group.kind == "answer"]
        contradictions = [
            (i, j, "the judge finds a contradiction")
            for (i, one), (j, other) in combinations(enumerate(typical[:_COMPARED]), 2)
            if grouper.contradict(one, other)
        ]
        undecided = [i for i, other in enumerate(typical) if i and grouper.may_agree(typical[0], other)]
    if judge and judge.too_long:
        notes += (f"Some answers are too long for the judge {judge.name} to compare. Ask for shorter ones.",)
    return Consistency(
        prompts=tuple(map(backend.redact, questions)),
        answers=tuple(answers),
        groups=tuple(groups),
        contradictions=tuple(contradictions),
        grouping=judge.kind if judge else "exact",
        judge=judge.name if judge else "",
        form=backend.form,
        cut=cut,
        temperature=None if backend.form == "function" else temperature,
        seed=seed,
        model=backend.name,
        refused_settings=tuple(dict.fromkeys(backend.refused)),
        undecided=tuple(undecided),
        notes=notes,
    )


def _open_judge(judge: Any, model: Any, connection: Connection) -> tuple[Judge | None, tuple[str, ...]]:
    """The judge; or None, and a note if that was not the user's choice."""
    if judge is False:
        return None, ()
    try:
        if connection.server is None:
            return open_judge(judge), ()
        client = Client(model, connection)

        def ask(conversations: list[list[dict[str, str]]]) -> list[str]:
            with client.session():
                replies = client.ask([{"messages": messages, "temperature": 0} for messages in conversations])
            return [reply.text if reply else "" for reply in replies]

        return open_judge(judge, ask, client.name), ()
    except NoDefaultJudgeError as error:
        return None, (str(error),)


def _question(prompt: Any) -> str:
    """What the user asks last."""
    if not isinstance(prompt, str):
        is_messages = isinstance(prompt, Sequence) and all(isinstance(message, Mapping) for message in prompt)
        if not (
            is_messages and all(isinstance(message.get(key), str) for message in prompt for key in ("role", "content"))
        ):
            raise InputError('A prompt is a string, or a list of messages such as {"role": "user", "content": "Hi"}.')
        prompt = next((message["content"] for message in reversed(prompt) if message["role"] == "user"), "")
    if not prompt.strip():
        raise InputError("The prompt or a paraphrase is empty. Give the model a question.")
    return prompt


def _check_arguments(wordings: int, samples: Any, temperature: Any, length: Any, seed: Any) -> None:
    if not 2 <= whole_number("samples", samples) * wordings <= MAX_ANSWERS:
        raise InputError(f"samples is a whole number that gives from 2 to {MAX_ANSWERS:,} answers over all wordings.")
    if not temperature_of(temperature):
        raise InputError("temperature must be above 0, where every sample would agree. Try 1.")
    if length is not None:
        whole_number("length", length, 1, MAX_TOKENS)
    seed_of(seed)
