"""Pairs, word labels, spans, masked words and encoder-decoders, against tiny random models' own forward calls."""

import json
from functools import cache

import numpy as np
import pytest
from models.oracles import shapley
from typer.testing import CliRunner

import unmask
from unmask.cli.main import app

torch = pytest.importorskip("torch")
hf = pytest.importorskip("transformers")
tokenizers = pytest.importorskip("tokenizers")

SPECIAL = {f"{name}_token": f"[{name.upper()}]" for name in ("pad", "unk", "cls", "sep", "mask")}
WORDS = [*SPECIAL.values(), "who", "sat", "ann", "met", "bob", "the", "cat", "un", "##seen", "東", "京"]
TAGS = ("O", "B-PER", "nsubj:pass")
WINDOW = 16
PAIR = ("who sat", "the unseen cat")
#: For each kind: the class of model, an input and a target.
KINDS = {
    "pair": ("SequenceClassification", PAIR, "B-PER"),
    "tags": ("TokenClassification", "ann met unseen bob", "unseen: B-PER"),
    "span": ("QuestionAnswering", PAIR, "unseen cat"),
    "mask": ("MaskedLM", "the unseen [MASK] sat", "cat"),
    "t5": ("Seq2SeqLM", "who met unseen bob", "the cat"),
    "bart": ("Seq2SeqLM", "who met unseen bob", "the cat"),
}


@cache
def build(kind, device="cpu", family="bert"):
    vocabulary = {word: i for i, word in enumerate(WORDS)}
    core = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary, unk_token="[UNK]"))
    core.pre_tokenizer, core.decoder = tokenizers.pre_tokenizers.BertPreTokenizer(), tokenizers.decoders.WordPiece()
    core.normalizer = tokenizers.normalizers.BertNormalizer()
    core.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    names = ["input_ids", "attention_mask"] + ([] if kind in ("t5", "bart") else ["token_type_ids"])
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=core, model_input_names=names, **SPECIAL)
    shared = {"vocab_size": len(WORDS), "pad_token_id": 0, "eos_token_id": 3}
    if kind == "t5":
        config = hf.T5Config(d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2, decoder_start_token_id=0, **shared)
    elif family == "bart" or kind == "bart":
        sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 8}
        shared |= {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
        config = hf.BartConfig(d_model=8, init_std=0.5, scale_embedding=True, max_position_embeddings=WINDOW, **shared)
    else:
        shared |= {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
        shared |= {"id2label": dict(enumerate(TAGS))} if kind != "span" else {}
        config = hf.AutoConfig.for_model(family, max_position_embeddings=WINDOW, initializer_range=0.5, **shared)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return getattr(hf, f"AutoModelFor{KINDS[kind][0]}").from_config(config).to(device).eval(), tokenizer


def own_call(pair, *texts, **options):
    model, tokenizer = pair
    with torch.no_grad():
        inputs = tokenizer([texts[0]], *([text] for text in texts[1:]), return_tensors="pt", truncation=False)
        return model(**inputs.to(model.device), **options), inputs


def own_chance(kind, pair, kept, unseen="unseen"):
    """The probability of the kind's target, for the text that the user would write without some of its words."""

    def only(words, mask):
        return " ".join(word for word, is_kept in zip(words.split(), mask, strict=True) if is_kept)

    if kind == "pair":
        return own_call(pair, only(PAIR[0], kept[:2]), only(PAIR[1], kept[2:]))[0].logits[0].softmax(0)[1]
    if kind == "tags":
        text = f"{only('ann met', kept[:2])} {unseen if kept[2] else '[MASK]'} {only('bob', kept[3:])}"
        return own_call(pair, text)[0].logits[0, 1 + sum(kept[:2])].softmax(0)[1]
    if kind == "span":
        context = f"{only('the', kept[2:3])} {unseen if kept[3] else '[MASK]'} {'cat' if kept[4] else '[MASK]'}"
        output, inputs = own_call(pair, only(PAIR[0], kept[:2]), context)
        options = [0, *(i for i, side in enumerate(inputs.sequence_ids()) if side == 1)]
        return output.start_logits[0, options].softmax(0)[1 + kept[2]] * output.end_logits[0, options].softmax(0)[-1]
    if kind == "mask":
        output, inputs = own_call(pair, f"{only('the unseen', kept[:2])} [MASK] {only('sat', kept[2:])}")
        return output.logits[inputs["input_ids"] == 4][0].softmax(0)[WORDS.index("cat")]
    labels = pair[1](text_target="the cat", return_tensors="pt")["input_ids"].to(pair[0].device)
    return (-own_call(pair, only(KINDS[kind][1], kept), labels=labels)[0].loss * labels.numel()).exp()


@pytest.mark.parametrize("kind", KINDS)
def test_values_are_those_of_the_models_own_call(kind, device):
    pair, (_, x, target) = build(kind, device), KINDS[kind]
    e = unmask.explain(pair, x, target=target, check=False)

    def payoffs(masks):
        return [own_chance(kind, pair, mask.tolist()).double().logit().item() for mask in masks]

    assert e.parts == tuple((x if isinstance(x, str) else " ".join(x)).replace("[MASK]", "").split())
    assert [e.text[start:end] for start, end in e.spans] == list(e.parts)
    assert (e.target, e.scale, e.exact) == (target, "log-odds", True)
    assert e.output == pytest.approx(payoffs(np.ones((1, len(e.parts)), bool))[0], abs=1e-3)
    assert dict(e.probabilities)[target] == pytest.approx(1 / (1 + np.exp(-e.output)), rel=1e-3)
    np.testing.assert_allclose(e.values, shapley(payoffs, len(e.parts)), atol=1e-3)
    assert np.abs(e.values).max() > 0.02


@pytest.mark.parametrize("kind", KINDS)
def test_gradients_and_relevance_reach_every_word_and_leave_no_hook(kind, device):
    pair, (_, x, target) = build(kind, device), KINDS[kind]
    e, relevance = (unmask.explain(pair, x, None, target, m, check=False) for m in ("integrated_gradients", "lrp"))
    assert e.output == pytest.approx(own_chance(kind, pair, [True] * len(e.parts)).double().logit().item(), abs=1e-3)
    assert e.values.sum() == pytest.approx(e.output - e.base, rel=0.05, abs=0.02)
    assert np.all(relevance.values != 0)
    assert not {"without a rule", "unseen"} & set(relevance.settings)
    assert not any(layer._forward_hooks or layer._forward_pre_hooks for layer in pair[0].modules())


@pytest.mark.parametrize("kind", KINDS)
def test_a_folder_gives_the_default_answer_and_check_finds_it_again(kind, tmp_path):
    pair, x = build(kind), KINDS[kind][1]
    for piece in pair:
        piece.save_pretrained(tmp_path)
    texts = [word for text in ([x] if isinstance(x, str) else x) for word in ("--text", text)]
    run = CliRunner().invoke(app, ["explain", str(tmp_path), *texts, "--no-check", "-o", str(tmp_path / "e.json")])
    assert run.exit_code == 0, run.output
    e = unmask.load(tmp_path / "e.json")
    assert e.target == e.prediction
    assert abs(unmask.check(pair, x, e).residual) < 1e-3


def test_default_answers_are_the_pipelines_and_the_models_own():
    (model, tokenizer), x = build("mask"), KINDS["mask"][1]
    pipeline = hf.pipeline("fill-mask", model=model, tokenizer=tokenizer, device="cpu")
    expected = [(fill["token_str"], pytest.approx(fill["score"], abs=1e-5)) for fill in pipeline(x)]
    assert list(unmask.explain(pipeline, x, check=False).probabilities[:5]) == expected

    (model, tokenizer), x = build("tags"), "ann met bob"
    pipeline = hf.pipeline("token-classification", model=model, tokenizer=tokenizer, device="cpu")
    for one in pipeline(x, ignore_labels=[]):
        best = unmask.explain(pipeline, x, target=one["word"], check=False).probabilities[0]
        assert best == (f"{one['word']}: {one['entity']}", pytest.approx(one["score"], abs=1e-5))

    (model, tokenizer), x = build("t5"), KINDS["t5"][1]
    written = model.generate(**tokenizer(x, return_tensors="pt"), max_new_tokens=64)[0, 1:]
    assert list(unmask.explain((model, tokenizer), x, check=False).settings["answer ids"]) == written.tolist()


def test_a_word_is_named_by_its_turn_its_label_or_both():
    pair, text = build("tags"), "Bob met Bob 東京"
    probs = own_call(pair, text)[0].logits[0, 1:-1].softmax(1)
    for target, word, tag in (("bob: O", 0, 0), ("Bob#2:nsubj:pass", 2, 2), ("京: b-per", 4, 1)):
        e = unmask.explain(pair, text, target=target, scale="probability", method="occlusion", check=False)
        assert e.output == pytest.approx(probs[word, tag].item(), abs=1e-5)
    e = unmask.explain(pair, text, target="B-PER", scale="probability", method="occlusion", check=False)
    assert e.output == pytest.approx(probs[:, 1].max().item(), abs=1e-5)


@pytest.mark.parametrize(("kind", "foil"), [("span", "the"), ("mask", "bob"), ("t5", "ann")])
def test_a_foil_gives_the_ratio_of_two_probabilities(kind, foil):
    pair, (_, x, target) = build(kind), KINDS[kind]
    probs = [
        unmask.explain(pair, x, None, answer, scale="probability", check=False).output for answer in (target, foil)
    ]
    e = unmask.explain(pair, x, target=target, foil=foil, check=False)
    assert e.output == pytest.approx(np.log(probs[0] / probs[1]), abs=1e-3)
    assert e.foil == foil and abs(unmask.check(pair, x, e).residual) < 1e-3


def test_many_inputs_each_keep_their_own_answer():
    for kind, inputs in (("mask", ["the [MASK] sat", "ann met [MASK]"]), ("span", [PAIR, PAIR[::-1]])):
        many = unmask.explain_many(build(kind), inputs, check=False)
        alone = [unmask.explain(build(kind), x, check=False) for x in inputs]
        assert [(e.target, e.output) for e in many] == [(e.target, e.output) for e in alone]


def test_a_second_text_past_the_window_is_marked_and_a_background_replaces_tokens():
    pair, fits = build("pair"), " ".join(["cat"] * (WINDOW - 5))
    e = unmask.explain(pair, {"text": "who sat", "text_pair": f"{fits} ann bob"}, "[MASK]", 1, "occlusion", "margin")
    assert e.text[slice(*e.unseen)] == " ann bob"
    assert e.output == pytest.approx(own_call(pair, "who sat", fits)[0].logits[0, 1].item(), abs=1e-4)
    assert e.output - e.values[0] == pytest.approx(own_call(pair, "[MASK] sat", fits)[0].logits[0, 1].item(), abs=1e-4)


@pytest.mark.parametrize("x", [PAIR, "the cat sat"])
def test_a_classifier_that_reads_twice_is_followed_through_its_decoder_too(x):
    pair = build("pair", family="bart")
    e = unmask.explain(pair, x, target=1, method="integrated_gradients", scale="margin", check=False)
    blank = ["[MASK] " * len(pair[1].tokenize(text)) for text in ([x] if isinstance(x, str) else x)]
    assert e.base == pytest.approx(own_call(pair, *blank)[0].logits[0, 1].item(), abs=1e-4)
    assert e.values.sum() == pytest.approx(e.output - e.base, rel=0.05)


@pytest.mark.parametrize(
    ("kind", "x", "options", "cause"),
    [
        ("pair", ("who", " "), {}, "is empty"),
        ("pair", ("a", "b", "c"), {}, "one string or a pair"),
        ("pair", PAIR, {"foil": "bird"}, "no class or output"),
        ("tags", "ann met bob", {"target": "cat"}, "not one word of the text"),
        ("tags", PAIR, {}, "Pass one string"),
        ("span", "who sat", {}, r"\(question, context\)"),
        ("span", PAIR, {"target": "who"}, "not in the context"),
        ("span", ("who " * WINDOW, "cat"), {}, "window"),
        ("mask", "the cat", {}, r"\[MASK\] exactly once"),
        ("mask", "[MASK]", {}, "nothing but special tokens"),
        ("mask", "the [MASK]", {"target": "unseen"}, "one token"),
        ("mask", "the [MASK]", {"target": "zebra"}, "not in the vocabulary"),
        ("t5", "who", {"target": " "}, "a text or the model's token ids"),
    ],
)
def test_bad_input_is_refused_with_its_cause(kind, x, options, cause):
    with pytest.raises(unmask.UnmaskError, match=cause):
        unmask.explain(build(kind), x, **options)


def test_workflows_that_need_fixed_classes_of_single_texts_refuse():
    with pytest.raises(unmask.UnmaskError, match="no fixed classes"):
        unmask.counterfactuals(build("mask"), "the [MASK] sat")
    with pytest.raises(unmask.UnmaskError, match="single texts"):
        unmask.counterfactuals(build("pair"), PAIR)


@pytest.mark.parametrize(
    ("config", "advice"),
    [
        ({"model_type": "whisper", "architectures": ["WhisperForConditionalGeneration"]}, "waveforms"),
        ({"model_type": "bert", "architectures": ["BertModel"]}, "how to pool"),
    ],
)
def test_other_heads_are_told_what_to_pass(config, advice, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(unmask.ModelError, match=advice):
        unmask.wrap(tmp_path)


LONG = "ann met bob the cat sat " * 3 + "who met 東 the cat"


def own_windows(pair):
    """Each window's characters, and the probability of each span in it, from the tokenizer's own sliding window."""
    model, tokenizer = pair
    options = {"truncation": "only_second", "max_length": WINDOW, "stride": 5, "return_overflowing_tokens": True}
    encoded = tokenizer("who sat", LONG, return_offsets_mapping=True, **options)
    tokenizer("reset")
    for row, offsets in enumerate(encoded["offset_mapping"]):
        with torch.no_grad():
            output = model(**{name: torch.tensor([encoded[name][row]]) for name in tokenizer.model_input_names})
        tokens = [i for i, side in enumerate(encoded.sequence_ids(row)) if side == 1]
        starts, ends = (logits[0, [*tokens, 0]].softmax(0) for logits in (output.start_logits, output.end_logits))
        for a, b in zip(*np.triu_indices(len(tokens)), strict=True):
            words = LONG[offsets[tokens[0]][0] : offsets[tokens[-1]][1]]
            yield float(starts[a] * ends[b]), LONG[offsets[tokens[a]][0] : offsets[tokens[b]][1]], words


@pytest.mark.parametrize("target", [None, "東", "ann met"])
def test_a_long_context_is_read_by_sliding_window(target):
    pair = build("span")
    spans = sorted(own_windows(pair), reverse=True)
    chance, text, words = next(span for span in spans if target in (None, span[1]))
    e = unmask.explain(pair, ("who sat", LONG), target=target, scale="probability", method="occlusion", check=False)
    assert (e.target, e.prediction, e.output) == (text, spans[0][1], pytest.approx(chance, rel=1e-3))
    assert [e.text[start:end] for start, end in e.spans] == ["who", "sat", *words.split()]
    alone = unmask.explain(pair, ("who sat", words), None, text, "occlusion", "probability", check=False)
    assert e.values == pytest.approx(alone.values, abs=1e-6)
    assert unmask.check(pair, ("who sat", LONG), e).calls


def test_a_foil_must_share_a_window_with_the_answer():
    with pytest.raises(unmask.InputError, match="none of the model's windows"):
        unmask.explain(build("span"), ("who sat", f"京 {LONG}"), target="東", foil="京")


@pytest.mark.parametrize(("kind", "prefix"), [("pair", ""), ("tags", "unseen: ")])
def test_a_label_as_the_foil_gives_the_ratio_of_two_probabilities(kind, prefix):
    pair, (_, x, target) = build(kind), KINDS[kind]
    e = unmask.explain(pair, x, target=target, foil="O", check=False)
    chances = dict(e.probabilities)
    assert (e.foil, e.output) == (f"{prefix}O", pytest.approx(np.log(chances[target] / chances[f"{prefix}O"])))
