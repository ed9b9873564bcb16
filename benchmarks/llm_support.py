"""How often `llm.sources` gives a claim the right status, on SQuAD paragraphs.

llm_support.psv holds, for 48 questions, a true paraphrase, a changed fact, a negation, two invented sentences and a
wrong short answer. All are model-labelled. The design was chosen on other articles. The five sentences are one answer,
in a shuffled order; each short answer is an answer by itself. The context is the question's paragraph and the shortest
others of its article. The right source is that paragraph, or with --parts sentence, the sentence with SQuAD's answer.
"""

import argparse
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from common import data, header, in_time, show
from scipy.stats import binomtest

import unmask
from unmask.llm.trust.judge.loading import DEFAULT_MODEL

MOST_CHARACTERS = 3600  # what GPT-2's window holds
EXPECTED = {
    "true": "supported",
    "changed": "contradicted",
    "negated": "contradicted",
    "invented, same subject": "no source",
    "invented, same topic": "no source",
    "true short answer": "supported",
    "wrong short answer": "contradicted",
}


def statuses(model, squad, case, arguments, rng):
    """Each kind of claim, and the status that it got."""
    row = squad.loc[case["row"]]
    others = squad["context"][(squad["title"] == row["title"]) & (squad.index != case["row"])]
    passages = [row["context"], *sorted(others, key=len)[: arguments.passages - 1]]
    while passages[1:] and sum(map(len, passages)) > MOST_CHARACTERS:
        passages.pop()
    passages = rng.permutation(passages).tolist()
    answer_start = "\n\n".join(passages).index(row["context"]) + row["answer_start"]
    case = case | {"true short answer": row["answer"]}
    sentences, short = list(EXPECTED)[:5], list(EXPECTED)[5:]
    for kinds in [[kind] for kind in short] if arguments.short else [rng.permutation(sentences)]:
        answer = " ".join(case[kind] for kind in kinds)
        result = unmask.llm.sources(
            model, passages, row["question"], answer, parts=arguments.parts, check=False, judge=arguments.judge
        )
        if result.judge is None:
            raise SystemExit(result.notes[-1])
        for kind in kinds:
            start = answer.index(case[kind])
            claim = next(claim for claim in result.claims if claim.end > start)
            spans = [result.spans[passage] for passage in claim.supporting]
            misplaced = claim.status == EXPECTED[kind] == "supported" and not any(
                a <= answer_start < b for a, b in spans
            )
            yield kind, "other source" if misplaced else claim.status


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--judge", default=DEFAULT_MODEL)
    parser.add_argument("--questions", type=int, default=16, help="drawn at random; at most 48")
    parser.add_argument("--passages", type=int, default=3)
    parser.add_argument("--parts", default="document", choices=["document", "sentence"])
    parser.add_argument("--short", action="store_true", help="the short answers, in place of the sentences")
    arguments = parser.parse_args()
    header(f"Support for claims, judged by {arguments.judge}", "torch", "transformers")
    model, squad = unmask.wrap(arguments.model), pd.read_json(data("squad/sample"), lines=True, dtype=False)
    cases = pd.read_csv(Path(__file__).with_suffix(".psv"), sep="|", dtype=defaultdict(lambda: str, row=int))
    tallies, rng = defaultdict(Counter), np.random.default_rng(0)
    for case in in_time(cases.sample(frac=1, random_state=0)[: arguments.questions].to_dict("records"), 240):
        for kind, status in statuses(model, squad, case, arguments, rng):
            tallies[kind][status] += 1
            print(case["row"], kind, status, sep="|", file=sys.stderr)
    columns = ("supported", "other source", "no source", "contradicted", "unclear")
    show(
        {"claims": kind, "count": tally.total()}
        | {status: tally[status] for status in columns}
        | {
            "right": f"{tally[EXPECTED[kind]] / tally.total():.0%}",
            "95% interval": "{:.0%} to {:.0%}".format(*binomtest(tally[EXPECTED[kind]], tally.total()).proportion_ci()),
        }
        for kind, tally in sorted(tallies.items())
    )
