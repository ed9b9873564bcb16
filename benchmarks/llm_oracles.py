"""Known facts about GPT-2 small, each beside what `unmask.llm` measures. Exits with 1 if one is not reproduced.

Then each cached or batched route beside single, uncached passes of the plain model.
"""

import sys

import numpy as np
import torch

import unmask
from unmask.llm.sampling import sample_answers
from unmask.llm.teacher_forcing import forced_logits
from unmask.models.huggingface.continuation import Continuation

BOS = "<|endoftext|>"
STORY = "After John and Mary went to the store, John gave a bottle of milk to"
CORRUPTED = BOS + STORY.replace(", John", ", Mary")
NAMES = "Mary", "John"
KEYS = {"red": "hall", "blue": "kitchen", "green": "garden", "black": "car", "white": "shed", "gold": "attic"}
QUESTION = "Where is the green key? It is"
model, agreed = unmask.wrap("openai-community/gpt2"), []


def row(what, expected, measured, holds):
    agreed.append(bool(holds))
    print(f"| {what} | {expected} | {measured} | {'yes' if holds else 'NO'} |", flush=True)


def near(what, expected, measured, digits):
    listed = (", ".join(f"{value:.{digits}f}" for value in np.ravel(numbers)) for numbers in (expected, measured))
    # Half a digit for the published rounding, and 1e-4 for float32: GPT-2's logits are about 100 in size.
    row(what, *listed, np.allclose(expected, measured, rtol=0, atol=0.5 * 10.0**-digits + 1e-4))


def equal(what, expected, measured):
    row(what, ", ".join(expected), ", ".join(measured), expected == measured)


def within(what, low, high, values):
    listed = ", ".join(f"{value:.2f}" for value in values)
    row(what, f"{low} to {high}", listed, all(low <= round(value, 2) <= high for value in values))


def ranked(values):
    order = np.argsort(-values, axis=None)
    return ["{}.{}".format(*divmod(index, values.shape[1])) for index in order], values.ravel()[order]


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

patched = unmask.llm.patch(model, BOS + STORY, CORRUPTED, *NAMES)
near("patching the one changed embedding", 1, patched.residual[0].max(), 3)
inhibitors, names = {"7.3", "7.9", "8.6", "8.10"}, ranked(patched.heads)[0][:8]
row("subject inhibitors among the 8 heads that restore most", sorted(inhibitors), names, inhibitors <= set(names))


def alike(what, plain, quick):
    gap = np.abs(np.subtract(plain, quick)).max()
    row(what, "within 1e-4", f"{gap:.1e}", gap <= 1e-4)


@torch.no_grad()
def plain(ids, last=1):
    """The log-probabilities after each of the last few tokens."""
    output = model.module(torch.as_tensor(ids)[None], use_cache=False, logits_to_keep=last)
    return output.logits[0].double().log_softmax(-1).numpy()


def chances(ids, sequel):
    return plain(np.r_[ids, sequel[:-1]], len(sequel))[range(len(sequel)), sequel]


def patched_alone(layer, head):
    projection, head_slice, seen = model.module.transformer.h[layer].attn.c_proj, slice(64 * head, 64 * head + 64), []
    with projection.register_forward_pre_hook(lambda _, args: seen.append(args[0])):
        plain(story)
    with projection.register_forward_pre_hook(
        lambda _, args: args[0].__setitem__((..., head_slice), seen[0][..., head_slice])
    ):
        gap = np.subtract(*plain(model.prompt(CORRUPTED).ids)[0, [5335, 1757]])
    return (gap - patched.corrupted_difference) / (patched.clean_difference - patched.corrupted_difference)


story = model.prompt(BOS + STORY).ids
sequel = unmask.llm.generate(model, BOS + STORY, 20).sampled
alike("generate, cached: probabilities", np.exp(chances(story, sequel.ids)), sequel.probabilities)
places = [(5, 5), (8, 6), (9, 9), (10, 7)]
alike(
    "patch, batched: effects", [patched_alone(*place) for place in places], [patched.heads[place] for place in places]
)

with model.session(), torch.no_grad():
    facts = [f"The {colour} key is in the {room}." for colour, room in KEYS.items()]
    prompt = model.prompt(" ".join([*facts, QUESTION]))
    asked = Continuation(model, prompt, "in the garden", None)
    texts = [" ".join([*facts[:gone], *facts[gone + 1 :], QUESTION]) for gone in range(len(facts))]
    expected = [chances(model.prompt(text).ids, asked.answer).sum() for text in texts]
    alike("sources, batched: log-probabilities", expected, asked.predict(texts)[:, 0])
    asked = Continuation(model, prompt, "in the garden", None)
    asked.predict([prompt.text])  # this fills the cache
    alike("sources, cached: log-probabilities", expected, asked.predict(texts)[:, 0])

    long = np.tile(prompt.ids, 7)[:300]
    stretches = torch.cat(list(forced_logits(model, long)))[-45:-1].double().log_softmax(-1)[range(44), long[-44:]]
    alike("memorized and diff, cached: log-probabilities", chances(long[:-44], long[-44:]), stretches.numpy())

    uniforms = np.random.default_rng(0).random((4, 6))
    alone = [sample_answers(model, story, row[None], 1, lambda text: "." in text)[0] for row in uniforms]
    together = sample_answers(model, story, uniforms, 1, lambda text: "." in text)
    row(
        "consistency, batched: samples",
        "the same texts",
        f"{sum(map(tuple.__eq__, alone, together))} of 4",
        alone == together,
    )
sys.exit(not all(agreed))
