"""`unmask.explain` on causal models, against plain forward passes of one prompt at a time."""

import numpy as np
import pytest
from oracles import brute_shapley

import unmask
from unmask.core.question import Question
from unmask.inputs.kinds import make_parts

torch = pytest.importorskip("torch")
from tiny_language_models import FAMILIES, tiny  # noqa: E402

LONG = "The cat sat on the mat. John gave Mary a bottle of milk. Paris is the capital of France. Who sat where?"


def log_chance(pair, prompt, answer, special=True):
    model, tokenizer = pair
    ids = tokenizer(prompt, add_special_tokens=special).input_ids
    answer_ids = tokenizer(answer, add_special_tokens=False).input_ids
    with torch.no_grad():
        chances = model(torch.tensor([ids + answer_ids], device=model.device)).logits[0].double().log_softmax(-1)
    return sum(chances[len(ids) - 1 + place, token].item() for place, token in enumerate(answer_ids))


def log_odds(*arguments):
    return (log_probability := log_chance(*arguments)) - np.log(-np.expm1(log_probability))


@pytest.mark.parametrize("family", FAMILIES)
def test_cached_and_batched_scores_equal_plain_ones(family, device):
    pair = tiny(family, device)
    lm = unmask.wrap(pair)
    question = Question(lm, make_parts(lm, LONG, None, None), "The cat sat", budget=1000)
    masks = np.random.default_rng(0).random((40, question.size)) < 0.7
    masks[:20, :18] = True  # these share a prefix with the prompt
    fed = []
    with pair[0].get_input_embeddings().register_forward_hook(lambda _, ids, __: fed.append(ids[0].shape)):
        scores = question.scores(masks)
    texts = question.parts.build(masks, np.zeros(40, int))
    assert scores == pytest.approx([log_odds(pair, text, " The cat sat") for text in texts], abs=1e-4)
    assert max(rows for rows, _ in fed) > 1
    assert (min(length for _, length in fed) < 12) == ("sliding_window" not in FAMILIES[family])


@pytest.mark.parametrize("family", FAMILIES)
def test_lrp_meets_no_operation_without_a_rule_and_gradients_close(family, device):
    pair = tiny(family, device)
    e = unmask.explain(pair, LONG, target="Mary", foil="John", method="lrp", check=False)
    assert e.values.any() and not {"without a rule", "unseen"} & set(e.settings)
    e = unmask.explain(
        pair, "John gave Mary", target="a bottle", foil="milk", method="integrated_gradients", check=False
    )
    assert e.values.sum() == pytest.approx(e.output - e.base, abs=0.1 * np.abs(e.values).sum())


def test_the_next_token_is_explained_by_default(device):
    pair = model, tokenizer = tiny("GPT2", device)
    e = unmask.explain(pair, "John gave Mary")
    chances = model(tokenizer("John gave Mary", return_tensors="pt").input_ids.to(device)).logits[0, -1].softmax(0)
    assert e.target == e.prediction == tokenizer.decode(chances.argmax())
    assert dict(e.probabilities)[e.target] == pytest.approx(chances.max().item(), abs=1e-6)


def test_an_answer_gets_its_leading_space_and_a_foil_is_set_against_it(device):
    pair, words = tiny("Llama", device), np.array(["John", "gave", "milk"])
    e = unmask.explain(pair, "John gave milk", target="Mary", foil=" the cat")

    def margin(mask):
        return log_chance(pair, " ".join(words[mask]), " Mary") - log_chance(pair, " ".join(words[mask]), " the cat")

    assert e.target == " Mary" and "' the cat'" in e.summary()
    assert e.values == pytest.approx(brute_shapley(lambda masks: np.array(list(map(margin, masks))), 3), abs=1e-4)
    assert e.foil == " the cat" and "weigh “Mary” against “the cat”" in e.summary()
    share = unmask.explain(pair, "John gave milk", target="Mary", foil=" the cat", scale="probability")
    assert share.output == pytest.approx(1 / (1 + np.exp(-e.output)), abs=1e-4)
    assert "rather than" in share.to_html() and "lead of" not in share.to_html()


def test_template_tokens_are_held_fixed_and_never_doubled(device):
    pair = model, tokenizer = tiny("Mistral", device)  # no cache, so every pass reads the whole prompt
    messages = [{"role": "system", "content": " user Paris "}, {"role": "user", "content": "Who sat?"}]
    rendered = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    seen = []
    model.get_input_embeddings().register_forward_hook(lambda _, ids, __: seen.extend(ids[0].tolist()))
    first, second = (unmask.explain(pair, prompt, target="The cat") for prompt in (messages, rendered))
    assert first.parts == second.parts == ("user", "Paris", "Who", "sat", "?")
    assert [rendered[a:b] for a, b in first.spans] == list(first.parts)
    assert first.output == second.output == pytest.approx(log_odds(pair, rendered, "The cat", False), abs=1e-4)
    assert all((ids.count(0), ids.count(2)) == (1, 3) for ids in seen)


def test_the_whole_answer_to_messages_is_what_the_model_generates(device):
    pair = model, tokenizer = tiny("Qwen3", device)
    messages = [{"role": "user", "content": "Who sat?"}]
    ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt").input_ids
    written = model.generate(ids.to(device), do_sample=False, max_new_tokens=64)[0, ids.shape[1] :]
    assert unmask.explain(pair, messages, check=False).target == tokenizer.decode(written[written != 1])


def test_many_prompts_each_get_their_own_answer_and_values_can_be_checked_again():
    pair = tiny()
    many = unmask.explain_many(pair, [LONG, "The cat sat on the mat"], method="occlusion")
    assert [e.target for e in many] == [unmask.explain(pair, e.text, check=False).target for e in many]
    e = unmask.explain(pair, LONG, target="Mary", foil="John", method="occlusion", parts="token")
    assert unmask.check(pair, LONG, e).curves["most_first"] == pytest.approx(e.check.curves["most_first"], abs=1e-4)


@pytest.mark.parametrize(
    ("prompt", "options", "cause"),
    [
        (LONG * 3, {}, "window"),
        (LONG, {"target": LONG * 2}, "the answer needs"),
        (" ", {}, "empty"),
        ("<s></s>", {}, "special tokens"),
        (LONG, {"target": ""}, "answer is empty"),
        (LONG, {"target": 10**6}, "token ids"),
        (LONG, {"target": "Mary", "foil": " Mary"}, "answer itself"),
        ([{"role": "user", "content": "Hi"}], {}, "no chat template"),
        (["a", "b"], {}, "list of messages"),
    ],
)
def test_bad_input_is_named(prompt, options, cause):
    with pytest.raises(unmask.InputError, match=cause):
        unmask.explain(tiny(chat=False, window=64), prompt, **options)


def test_a_foil_needs_another_answer():
    with pytest.raises(unmask.InputError, match="no other class"):
        unmask.explain(np.sum, np.ones(3), foil="x")


def test_deletion_takes_the_foil_that_explain_does():
    model, prompt = unmask.wrap(tiny()), "The cat sat on"
    e = unmask.explain(model, prompt, target="Mary", foil="John", check=False)
    assert unmask.deletion(model, prompt, e, target="Mary", foil="John")[0] == pytest.approx(e.output, abs=1e-4)
    assert unmask.deletion(model, prompt, e, target="Mary")[0] != pytest.approx(e.output, abs=1e-2)


def test_generating_decides_a_near_tie():
    """One pass over a whole answer rounds otherwise than generating it does."""
    model, reader = tiny(chat=False)
    model.lm_head.register_forward_hook(
        lambda _, __, logits: logits * 0 + 1e-6 * (torch.arange(len(reader)) == 20 + (logits.shape[1] > 1))
    )
    ids = reader(LONG, return_tensors="pt").input_ids
    answer = model.generate(ids, max_new_tokens=3, do_sample=False)[0, ids.shape[1] :].tolist()
    explanation = unmask.explain((model, reader), LONG, target=answer, method="occlusion", check=False)
    assert explanation.prediction == explanation.target
