"""What unmask shows about the models. Every figure that is printed is measured here."""

import numpy as np
import torch
from pretraining import PLANTED, WINDOW, sample, windows
from tuning import PROMPT, log_probability, replies

import unmask
from unmask.glassbox import NGrams


def learnt(model, corpus, sizes, folder):
    """Both models guess the same held-out tokens: for the n-grams, each token is written as one letter."""

    def letters(ids):
        return "".join(chr(0x100 + token) for token in ids.tolist())

    tokens, half = NGrams(letters(corpus.ids), unit="letter"), WINDOW // 2
    held_out = windows(corpus.held_out_ids, sizes.guesses // half)
    cases = [(row[:at], row[at]) for row in map(letters, held_out) for at in range(half, WINDOW)]
    with torch.no_grad():
        right = model(held_out).logits[:, half - 1 : -1].argmax(-1) == held_out[:, half:]
    print(f"Of {len(cases):,} held-out tokens:\n  the GPT guesses {right.float().mean():.1%}")
    for n in (2, 3, 4, None):
        guesses = [(tokens.next_units(context, n), true) for context, true in cases]
        hits = np.mean([guess.units[0] == true for guess, true in guesses])
        ruled_out = np.mean([true not in guess.units for guess, true in guesses])
        name = f"{n}-gram" if n else "longest match"
        print(f"  the {name} guesses {hits:.1%}, and gives {ruled_out:.1%} no chance at all")
    coverage = NGrams(corpus.training).coverage(corpus.held_out, max_n=6)
    coverage.save(folder / "coverage.html")
    print("Held-out runs of 1 to 6 words that the training text holds:", *(f"{share:.1%}" for share in coverage.shares))


def copied(model, corpus, sizes, folder):
    words, pair = NGrams(corpus.training), (model, corpus.tokenizer)
    written = "\n".join(corpus.texts(sample(model, windows(corpus.held_out_ids, 16, PROMPT), WINDOW - PROMPT)))
    traced = words.provenance(written)
    traced.save(folder / "provenance_gpt.html")
    print(f"The GPT writes: {written[:150]!r}\nIn spans of {traced.min_length} words or more:")
    print(f"  the GPT copies {traced.copied:.1%} of {traced.length} words")
    for n in (2, 3, 5):
        generated = words.generate(length=traced.length, n=n)
        generated.save(folder / f"provenance_{n}gram.html")
        print(f"  the word {n}-gram copies {generated.copied:.1%} of {generated.length}")

    recalls = unmask.llm.memorized(pair, list(PLANTED), min_tokens=15, corpus=words)
    recalls.save(folder / "memorized.html")
    print("The planted passages:")
    for recall in recalls:
        verdict = f"memorised, from the prefix {recall.prefix!r}" if recall.memorized else "not memorised"
        print(
            f"  {recall.occurrences} in the corpus: {verdict}; {recall.guessed:.0%} of its tokens are the first choice"
        )

    passage, train = next(iter(PLANTED)), corpus.texts(windows(corpus.ids, sizes.traced, WINDOW - 8))
    result = unmask.influence(pair, train, [passage])
    result.save(folder / "influence.html")
    planted = NGrams(passage)
    holds = np.array([bool(text.strip() and planted.provenance(text, 5).copies) for text in train])
    ranks = np.flatnonzero(holds[np.argsort(-result.scores[0])]) + 1
    print(f"Of {len(train)} random training windows, {holds.sum()} hold five words or more of the first passage.")
    print(f"By their influence on it, they rank: {', '.join(map(str, ranks)) or 'nowhere'}.")


def changed(base, tuned, reward, corpus, rule, sizes, folder):
    tokenizer, held_out, drawn = corpus.tokenizer, windows(corpus.held_out_ids, 64), {}
    for name, model in (("before", base), ("after", tuned)):
        ids = replies(model, corpus.held_out_ids, sizes.samples)
        drawn[name] = texts = corpus.texts(ids[:, PROMPT:])
        with torch.no_grad():
            drift = (log_probability(model, ids) - log_probability(base, ids)).mean()
            loss = model(held_out, labels=held_out).loss
        liked = (rule(texts) > 0).float().mean()
        print(f"{name}: {liked:.1%} of {len(ids)} replies have a liked word; KL {drift:.2f}; held-out loss {loss:.2f}")
        print(f"  {texts[0]!r}")

    difference = unmask.llm.diff((base, tokenizer), (tuned, tokenizer), corpus.texts(held_out[:12, :48]))
    difference.save(folder / "diff.html")
    print("Tuning raised most:", ", ".join(f"{token!r} {100 * gain:+.2f}" for token, gain in difference.promoted[:5]))
    print("(points of probability, on held-out text)")

    if not (liked := [text for text in drawn["after"] if rule([text])][:10]):
        print("No reply has a liked word, so there is no reward to explain.")
        return
    explanations = [unmask.explain((reward, tokenizer), text) for text in liked]
    explanations[0].save(folder / "reward.html")
    tops = [explanation.parts[explanation.values.argmax()] for explanation in explanations]
    faithful = sum(explanation.check.verdict == "faithful" for explanation in explanations)
    print(f"In {len(liked)} replies with a liked word, the word that adds most reward: {', '.join(tops)}.")
    print(f"The rule likes {int((rule(tops) > 0).sum())} of these. {faithful} of the explanations check as faithful.")
