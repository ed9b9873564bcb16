"""Whether a claim survives a removal, from the log-probabilities that a server gives a prompt's own tokens."""

from collections.abc import Sequence

import numpy as np
import regex

from unmask.llm.client import Body
from unmask.llm.replies import Reply
from unmask.llm.server import SCORING

_SPACE = regex.compile(r"[\s▁ĠĊ]")  # some tokens come back with the tokenizer's own marks for a space
_LEAST_FALL = np.log(3)
_SHARE = 0.25  # of what the whole context adds to the claim's log-probability


def scoring_request(body: Body, answer: str) -> Body:
    return body | SCORING | {"messages": [*body["messages"], {"role": "assistant", "content": answer}]}


def claim_logprobs(reply: Reply, answer: str, spans: Sequence[tuple[int, int]]) -> np.ndarray | None:
    """The log-probability of each span of the answer, or None if the prompt's tokens do not end by spelling it."""
    tokens, wanted = [_SPACE.sub("", token) for token, _ in reply.logprobs], _SPACE.sub("", answer)
    if not "".join(tokens).endswith(wanted):
        return None
    ends = np.cumsum([len(token) for token in tokens]) - (sum(map(len, tokens)) - len(wanted))
    logprobs = np.array([logprob for _, logprob in reply.logprobs]).clip(-100, 0)
    bounds = [[len(_SPACE.sub("", answer[:edge])) for edge in span] for span in spans]
    return np.array([logprobs[(start < ends) & (ends <= end)].sum() for start, end in bounds])


def survival_threshold(full: np.ndarray, empty: np.ndarray) -> np.ndarray:
    """The log-probability below which a claim counts as lost, from those with all of the context and with none."""
    return full - np.maximum(_LEAST_FALL, _SHARE * (full - empty))
