"""How often the top sentence of `sources` holds a SQuAD answer, beside leave-one-out's.

The check and the judge leave the values as they are, so they are off.

Usage: llm_top_source.py [cases, default 60, at most 152]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from common import header, in_time, share, show
from llm_sources import DTYPE, MODEL, answering, cases, load, pieces_of

import unmask


def top_sentences(pair, case, rng):
    """Most answers of this sample are in the first sentence, so the paragraph is rotated to put them anywhere."""
    pieces, row = pieces_of(case), {}
    truth = rng.integers(len(pieces))
    pieces = np.roll(pieces, truth - answering(case)).tolist()
    for name, method in {"default": "auto", "leave one out": "occlusion"}.items():
        result = unmask.llm.sources(
            pair, " ".join(pieces), case["question"], case["answer"], method=method, check=False, judge=False
        )
        start, end = result.spans[result.values.argmax()]
        row["holds the answer", name] = case["answer"] in result.text[start:end]
        row["is the annotated one", name] = start <= len(" ".join(pieces[:truth])) + len(pieces[truth]) // 2 < end
    return row


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header(f"The top source, {MODEL} in {DTYPE}", "torch", "transformers")
    pair, rng, count = load(), np.random.default_rng(1), int(sys.argv[1]) if sys.argv[1:] else 60
    results = pd.DataFrame([top_sentences(pair, case, rng) for case in in_time(cases()[:count], 150)])
    show({"share, with its 95% interval": {name: share(flags) for name, flags in results.items()}})
