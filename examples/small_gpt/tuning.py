"""Tuning from preferences: a stated rule ranks samples, a reward model learns it, and a policy earns reward."""

import re
from collections import Counter
from copy import deepcopy

import torch
from pretraining import descend, sample, windows
from torch.nn.functional import cross_entropy, logsigmoid
from transformers import GPT2ForSequenceClassification

PROMPT, REPLY = 4, 20  # tokens
PENALTY = 1.0  # reward lost for each nat of divergence from the pretrained model


class Rule:
    """Stands in for people's judgements: of two texts, the one with more of a few liked words is preferred."""

    def __init__(self, text):
        counts = Counter(re.findall(r"\w+", text))
        self.liked = ["good", "love", "lord", "sweet"]
        if sum(counts[word] for word in self.liked) < 0.004 * counts.total():  # too rare here to rank samples by
            self.liked = sorted(counts, key=lambda word: (len(word) < 4, -counts[word]))[:4]

    def __call__(self, texts):
        return torch.tensor([sum(word in self.liked for word in re.findall(r"\w+", text)) for text in texts])


def replies(model, ids, count):
    """(count, PROMPT + REPLY): the model continues short prompts from a text."""
    return sample(model, windows(ids, count, PROMPT), REPLY)


def pairs(scores, count):
    """Random pairs of samples that the rule does not tie: the preferred one, and the other."""
    first, second = torch.randint(len(scores), (2, 200 * count))
    kept = scores[first] > scores[second]
    if not kept.any():
        raise SystemExit("The rule ties every pair of samples. Pretrain for longer, or on a text with more words.")
    return first[kept][:count], second[kept][:count]


def train_reward(base, corpus, rule, sizes):
    """The pretrained model with a head that gives one number, trained on Bradley and Terry's loss."""
    print(f"The rule prefers the sample with more of these words: {', '.join(rule.liked)}.")
    config = deepcopy(base.config)
    config.id2label, config.label2id, config.problem_type = {0: "reward"}, {"reward": 0}, "regression"
    model = GPT2ForSequenceClassification(config)
    model.transformer.load_state_dict(base.transformer.state_dict())
    ids = replies(base, corpus.ids, sizes.ranked)[:, PROMPT:]
    # Lengths vary, so that a text with some words deleted, as in an explanation, is nothing new to it.
    ids[torch.arange(REPLY) >= torch.randint(REPLY // 3, REPLY * 3 // 2, (len(ids), 1))] = config.pad_token_id
    scores, cut = rule(corpus.texts(ids)), len(ids) * 4 // 5

    def margins(rows, count):
        both = ids[rows][torch.cat(pairs(scores[rows], count))]
        preferred, other = model(both, attention_mask=both != config.pad_token_id).logits[:, 0].chunk(2)
        return preferred - other

    descend(model, lambda step: -logsigmoid(margins(slice(cut), 16)).mean(), sizes.reward, 2e-3)
    with torch.no_grad():
        right = margins(slice(cut, None), 500) > 0
    print(f"Trained on pairs from {cut:,} samples, the reward model agrees with the rule on {right.float().mean():.1%}")
    print(f"of {len(right)} pairs from {len(ids) - cut} other samples. Chance is 50%.")
    return model


def log_probability(model, ids):
    """Of each reply, given its prompt."""
    logits = model(ids, use_cache=False).logits[:, PROMPT - 1 : -1]
    return -cross_entropy(logits.flatten(0, 1), ids[:, PROMPT:].flatten(), reduction="none").view(len(ids), -1).sum(1)


def train_policy(base, reward, corpus, steps):
    """REINFORCE on the reward less the KL penalty, with the batch's mean as the baseline. It never sees the rule."""
    policy = deepcopy(base)
    base.name_or_path, policy.name_or_path = "pretrained", "tuned"  # what the pages call them

    def loss(step):
        ids = replies(policy, corpus.ids, 48)
        chosen = log_probability(policy, ids)
        with torch.no_grad():
            earned, drift = reward(ids[:, PROMPT:]).logits[:, 0], chosen - log_probability(base, ids)
            gain = earned - PENALTY * drift
        if step == 1 or step % max(1, steps // 4) == 0:
            print(f"  step {step}: reward {earned.mean():.2f}, KL {drift.mean():.2f} nats a reply", flush=True)
        return -((gain - gain.mean()) * chosen).mean()

    return descend(policy, loss, steps, 1e-3)
