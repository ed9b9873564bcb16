"""Known facts about GPT-2 small, each beside what `unmask.llm` measures. Exits with 1 if one is not reproduced."""

import sys

import numpy as np

import unmask

BOS = "<|endoftext|>"
STORY = "After John and Mary went to the store, John gave a bottle of milk to"
NAMES = "Mary", "John"
model, agreed = unmask.wrap("openai-community/gpt2"), []


def row(what, expected, measured, holds):
    agreed.append(bool(holds))
    print(f"| {what} | {expected} | {measured} | {'yes' if holds else 'NO'} |", flush=True)


def near(what, expected, measured, digits):
    listed = (", ".join(f"{value:.{digits}f}" for value in np.ravel(own)) for own in (expected, measured))
    row(what, *listed, np.allclose(expected, measured, rtol=0, atol=10.0**-digits))


def equal(what, expected, measured):
    row(what, ", ".join(expected), ", ".join(measured), expected == measured)


def within(what, low, high, values):
    listed = ", ".join(f"{value:.2f}" for value in values)
    row(what, f"{low} to {high}", listed, all(low <= round(value, 2) <= high for value in values))


def ranked(values):
    order = np.argsort(-values, axis=None)
    return ["{}.{}".format(*divmod(own, values.shape[1])) for own in order], values.ravel()[order]


print("| what | expected | measured | agrees |\n|---|---|---|---|")
following = unmask.llm.next_tokens(model, "Complex systems is a fascinating", top=5)
equal("next tokens", [" and", " concept", " subject", " topic", " way"], list(following.tokens))
near("their probabilities", [0.0680, 0.0541, 0.0364, 0.0352, 0.0322], following.probabilities, 4)

for start, expected in (("", [0.6069, 2.2725]), (BOS, [0.7007, 2.7375])):
    direct = unmask.llm.heads(model, start + STORY, *NAMES)
    what = f"P(Mary) and Mary less John, {'with' if start else 'no'} start token"
    near(what, expected, [direct.probability, direct.difference], 4)
near("sum of direct contributions", 2.7375, direct.to_frame()["value"].sum(), 4)
names, values = ranked(direct.values)
equal("name movers, negative movers", ["9.9", "9.6", "10.0", "11.10", "10.7"], names[:3] + names[-2:])
near("their contributions", [2.07, 1.68, 0.73, -1.12, -1.66], [*values[:3], *values[-2:]], 2)
lens = unmask.llm.lens(model, BOS + STORY, *NAMES)
near("lens after layers 6 to 11", [-1.46, 2.99, 5.41, 15.13, 9.59, 2.74], lens.differences[7:], 2)

attention = unmask.llm.attention(model, BOS + STORY)
names, values = ranked(attention.induction)
equal("induction heads", ["5.1", "5.5", "6.9", "7.10", "7.2"], sorted(names[:5]))
within("their scores", 0.8, 0.95, values[:5])
within("the sixth's", 0, 0.55, values[5:6])
names, values = ranked(attention.previous)
equal("previous-token head", ["4.11"], names[:1])
near("its score", 0.99, values[0], 2)
within("the second's", 0, 0.55, values[1:2])
names, values = ranked(attention.duplicate)
equal("duplicate-token heads", ["0.5", "3.0"], sorted(names[:2]))
within("their scores", 0.65, 0.69, values[:2])

patched = unmask.llm.patch(model, BOS + STORY, BOS + STORY.replace(", John", ", Mary"), *NAMES)
near("patching the one changed embedding", 1, patched.residual[0].max(), 3)
inhibitors, names = {"7.3", "7.9", "8.6", "8.10"}, ranked(patched.heads)[0][:8]
row("subject inhibitors among the 8 heads that restore most", sorted(inhibitors), names, inhibitors <= set(names))
sys.exit(not all(agreed))
