"""The life of a small GPT: pretrain it, tune it from preferences, and ask unmask what it learnt, copied and changed.

Needs the extra torch. Usage: python examples/small_gpt TEXT_FILE [-o FOLDER] [--quick]
"""

import argparse
import gzip
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Sizes:
    #: Optimiser steps of pretraining, of the reward model, and of policy gradient.
    pretraining: int = 2600
    reward: int = 400
    policy: int = 80
    #: Samples that the rule ranks, and samples in each measurement of a model.
    ranked: int = 4000
    samples: int = 512
    #: Held-out tokens that are guessed, and training windows that `influence` scores.
    guesses: int = 3000
    traced: int = 300


QUICK = Sizes(pretraining=120, reward=20, policy=5, ranked=600, samples=64, guesses=200, traced=60)
SMALLEST, LARGEST = 100_000, 5_000_000  # characters; a few minutes of training would not read more


def read(parser, file):
    try:
        with (gzip.open if file.suffix == ".gz" else open)(file, "rt", encoding="utf-8-sig") as opened:
            text = opened.read(LARGEST)
    except (OSError, EOFError, UnicodeError) as error:
        parser.error(f"{file} cannot be read as UTF-8 text: {error}")
    if len(text) < SMALLEST:
        parser.error(f"{file} has {len(text):,} characters. Give a text of {SMALLEST:,} or more.")
    return text


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path, help=f"Any text, plain or .gz. Its first {LARGEST:,} characters are used.")
    parser.add_argument("-o", "--output", type=Path, default=Path("small_gpt_pages"), help="The folder for the pages.")
    parser.add_argument("--quick", action="store_true", help="Run every stage briefly. The model learns little.")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    text, sizes, folder = read(parser, given.file), QUICK if given.quick else Sizes(), given.output
    folder.mkdir(parents=True, exist_ok=True)

    import pretraining
    import questions
    import torch
    import transformers
    import tuning

    def heading(title):
        print(f"\n{title}  [after {time.process_time():.0f} s of processor time]", flush=True)

    transformers.logging.set_verbosity_error()
    torch.manual_seed(given.seed)

    heading("1. Pretraining")
    corpus = pretraining.Corpus(text)
    base = pretraining.pretrain(corpus, sizes.pretraining)
    heading("2. What it learnt, beside counting n-grams")
    questions.learnt(base, corpus, sizes, folder)
    heading("3. What it copied")
    questions.copied(base, corpus, sizes, folder)
    heading("4. A reward model from preferences")
    rule = tuning.Rule(corpus.training)
    reward = tuning.train_reward(base, corpus, rule, sizes)
    heading("5. Policy gradient with a KL penalty")
    tuned = tuning.train_policy(base, reward, corpus, sizes.policy)
    heading("6. What changed")
    questions.changed(base, tuned, reward, corpus, rule, sizes, folder)
    heading(f"The pages are in {folder}")


if __name__ == "__main__":
    main()
