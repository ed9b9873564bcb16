"""Hugging Face pipelines and pairs, on every route, against the user's own call on the untouched input."""

import sys
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import torch
import transformers as hf
from models.oracles import word_shapley
from models.test_text_tasks import build as task_pair
from models.test_transformers import build
from tiny_language_models import tiny

import unmask
from unmask.cli.main import main

TEXT = "a great film a dull unwatchable film"
LONG = "dull " * 30 + "a great film"
QUICK = {"method": "occlusion", "check": False}


def classifier(family="bert", side="right", kind=hf.TextClassificationPipeline, head=(), **settings):
    model, tokenizer = build(family, "cpu", *head)
    tokenizer = deepcopy(tokenizer)
    tokenizer.truncation_side = side
    return kind(model=model, tokenizer=tokenizer, device="cpu", **settings)


def scores(pipe, x):
    return {entry["label"]: entry["score"] for entry in pipe(x, top_k=None)}


class Reversing(hf.TextClassificationPipeline):
    def preprocess(self, inputs, **options):
        return super().preprocess(" ".join(inputs.split()[::-1]), **options)


class Tempered(hf.TextClassificationPipeline):
    def postprocess(self, outputs, **options):
        return super().postprocess({"logits": outputs["logits"] / 3}, **options)


PIPELINES = {
    "truncation": {"truncation": True, "max_length": 6},
    "a length alone": {"max_length": 6},
    "inside a word": {"truncation": True, "max_length": 9},
    "left": {"side": "left", "truncation": True, "max_length": 7},
    "left, inside a word": {"side": "left", "truncation": True, "max_length": 5},
    "no end token": {"family": "gpt2", "truncation": True, "max_length": 4},
    "padding": {"padding": "max_length", "max_length": 16, "truncation": True},
    "padding that moves the text": {"padding": "max_length", "max_length": 16, "padding_side": "left"},
    "no special tokens": {"add_special_tokens": False},
    "a fixed second text": {"text_pair": "dull"},
    "sigmoids": {"function_to_apply": "sigmoid"},
    "one score": {"head": (("relevant",),)},
    "several labels": {"head": (("bad", "fine", "good"), "multi_label_classification")},
    "softmax of labels": {"head": (("x", "y"), "multi_label_classification"), "function_to_apply": "softmax"},
    "top two": {"top_k": 2},
    "own preprocess": {"kind": Reversing},
    "own preprocess, one score": {"kind": Reversing, "head": (("relevant",),)},
    "own preprocess, sigmoids": {"kind": Reversing, "function_to_apply": "sigmoid"},
    "own postprocess": {"kind": Tempered},
}


@pytest.mark.parametrize("name", PIPELINES)
def test_every_setting_of_a_classifier_counts(name):
    pipe, texts = classifier(**PIPELINES[name]), [TEXT, "dull film"]
    one = unmask.explain(pipe, TEXT, **QUICK)
    for e, text in zip([one, *unmask.explain_many(pipe, texts, **QUICK)], [TEXT, *texts], strict=True):
        expected = scores(pipe, text)
        assert {label: dict(e.probabilities)[label] for label in expected} == pytest.approx(expected, abs=1e-5)
        assert e.multi_label or e.prediction == max(expected, key=expected.get)
    assert one.target == next(iter(scores(pipe, TEXT)))


@pytest.mark.parametrize("head", [(("bad", "fine", "good"),), (("score",),)])
def test_scores_without_a_function_stay_plain(head):
    pipe = classifier(head=head, function_to_apply="none")
    e = unmask.explain(pipe, TEXT, **QUICK)
    assert (e.output, e.probabilities) == (pytest.approx(pipe(TEXT)[0]["score"], abs=1e-5), ())


@pytest.mark.parametrize(
    ("name", "seen", "unseen"), [("truncation", "a great film a", (14, 36)), ("left", "dull unwatchable film", (0, 15))]
)
def test_what_truncation_cuts_is_marked_and_never_slides_in(name, seen, unseen):
    pipe = classifier(**PIPELINES[name])
    e = unmask.explain(pipe, TEXT, target="good", scale="probability", check=False)
    assert (e.parts, e.unseen) == (tuple(seen.split()), unseen)
    assert [TEXT[start:end] for start, end in e.spans] == seen.split()
    np.testing.assert_allclose(e.values, word_shapley(lambda text: scores(pipe, text)["good"], e.parts), atol=1e-5)
    whole, cut = (unmask.explain(pipe, x, None, "good", "gradient_x_input", check=False) for x in (TEXT, seen))
    np.testing.assert_allclose(whole.values, cut.values, atol=1e-6)
    assert "ever seen by the model" in e.to_html()


def test_the_rest_of_a_cut_word_keeps_its_tokens():
    pipe = classifier(**PIPELINES["left, inside a word"])
    e = unmask.explain(pipe, TEXT, target="good", scale="probability", **QUICK)
    ids = pipe.tokenizer.convert_tokens_to_ids(["[CLS]", "##watch", "##able", "[SEP]"])
    assert e.parts == ("watchable", "film")
    assert e.output - e.values[1] == pytest.approx(pipe.model(torch.tensor([ids])).logits.softmax(1)[0, 2].item(), 1e-4)
    assert "occlusion" in unmask.compare(pipe, [TEXT, TEXT + " dull"], methods=["occlusion", "gradient"]).to_html()


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(("strategy", "length"), [(True, 8), (True, 11), ("only_first", 12), ("only_second", 12)])
def test_a_pair_is_cut_as_the_pipeline_cuts_it(side, strategy, length):
    model, tokenizer = deepcopy(task_pair("pair"))
    tokenizer.truncation_side = side
    pipe = hf.pipeline("text-classification", model, tokenizer=tokenizer, truncation=strategy, max_length=length)
    x = {"text": "who met ann bob", "text_pair": "the unseen cat sat bob who"}
    e = unmask.explain(pipe, x, **QUICK)
    assert dict(e.probabilities) == pytest.approx(scores(pipe, x), abs=1e-5)
    assert e.unseen is not None


@pytest.mark.parametrize("x", [f"  {TEXT}\r\n", [TEXT], unmask.Code(TEXT, "c")], ids=["spaces", "list", "code"])
def test_a_text_arrives_as_it_was_given(x):
    text, seen = x if isinstance(x, str) else TEXT, []
    parts = {"parts": "line"} if isinstance(x, unmask.Code) else {}
    pipe = classifier("roberta", "left", truncation=True, max_length=7)
    e = unmask.explain(pipe, x, **QUICK, **parts)
    assert dict(e.probabilities) == pytest.approx(scores(pipe, text), abs=1e-5)
    if not isinstance(x, list):
        unmask.explain(lambda texts: seen.extend(texts) or [len(one) for one in texts], x, **QUICK, **parts)
        assert seen[0] == text


@pytest.mark.parametrize("name", ["left", "no end token", "own preprocess"])
def test_audits_and_counterfactuals_get_the_pipelines_classes(name):
    pipe, rng = classifier(**PIPELINES[name]), np.random.default_rng(0)
    texts = [" ".join(rng.choice(["a", "great", "film", "dull", "un"], 8)) for _ in range(40)]
    labels = [answer["label"] for answer in pipe(texts)]
    assert len(set(labels)) > 1
    assert unmask.audit(pipe, texts, labels, budget=500).performance.value == 1
    result = unmask.counterfactuals(pipe, texts[0], texts)
    assert result.options
    assert all(pipe(option.text)[0]["label"] != labels[0] for option in result.options)


def test_one_sigmoid_is_audited_and_changed_as_a_choice_of_two():
    pipe, rng = classifier(**PIPELINES["one score"]), np.random.default_rng(0)
    texts = [" ".join(rng.choice(["a", "great", "film", "dull", "un"], 8)) for _ in range(40)]
    pipe.model = deepcopy(pipe.model)
    pipe.model.classifier.bias.data -= np.mean([answer["score"] for answer in pipe(texts, function_to_apply="none")])
    scores = np.array([answer["score"] for answer in pipe(texts)])
    assert unmask.audit(pipe, texts, scores > 0.5, budget=500).performance.value == 1
    options = unmask.counterfactuals(pipe, texts[0], texts).options
    assert options
    assert all((pipe(option.text)[0]["score"] > 0.5) != (scores[0] > 0.5) for option in options)


@pytest.mark.parametrize("name", ["left", "one score"])
def test_a_batch_gets_the_pipelines_answers(name, tmp_path, monkeypatch):
    pipe, texts = classifier(**PIPELINES[name]), [TEXT, "dull film"]
    monkeypatch.setattr(sys.modules[__name__], "served", pipe, raising=False)
    pd.DataFrame({"text": texts}).to_csv(data := tmp_path / "texts.csv", index=False)
    assert main(["batch", f"{__name__}:served", str(data), str(tmp_path / "out"), "--scale", "probability"]) == 0
    table = pd.read_parquet(tmp_path / "out")
    assert list(table["output"]) == pytest.approx([answer["score"] for answer in pipe(texts)], abs=1e-5)
    assert name != "left" or (table["unseen_from"][0], table["unseen_to"][0]) == (0, 15)


def test_a_pair_cuts_a_long_text_on_its_tokenizers_side():
    pipe = classifier(side="left", truncation=True, max_length=24)
    e = unmask.explain((pipe.model, pipe.tokenizer), LONG, **QUICK)
    assert dict(e.probabilities) == pytest.approx(scores(pipe, LONG), abs=1e-5)


def test_renamed_labels_and_another_output_still_work():
    pipe = classifier()
    e = unmask.explain(unmask.wrap(pipe, labels=["x", "y", "z"]), TEXT, **QUICK)
    assert dict(e.probabilities)["z"] == pytest.approx(scores(pipe, TEXT)["good"], abs=1e-5)
    assert unmask.explain(unmask.wrap(pipe, output="raw"), TEXT, **QUICK).scale == "raw"


def test_an_answer_that_is_not_the_pipelines_is_refused():
    pipe = classifier()
    handle = unmask.wrap(pipe)
    pipe.tokenizer.backend_tokenizer.post_processor = None
    with pytest.raises(unmask.ModelError, match="Called directly"):
        unmask.explain(handle, TEXT, **QUICK)


@pytest.mark.parametrize(
    "settings", [{"targets": ["bob", "cat"]}, {"tokenizer_kwargs": {"truncation": True, "max_length": 5}}]
)
def test_a_masked_word_is_the_pipelines(settings):
    (model, tokenizer), x = deepcopy(task_pair("mask")), "the [MASK] sat ann met bob"
    pipe = hf.pipeline("fill-mask", model, tokenizer=tokenizer, **settings)
    e, best = unmask.explain(pipe, x, **QUICK), pipe(x)[0]
    assert (e.prediction, e.probabilities[0][1]) == (best["token_str"], pytest.approx(best["score"], abs=1e-5))


@pytest.mark.parametrize("strategy", ["simple", "first", "max", "average"])
@pytest.mark.parametrize("ignored", [["O"], []])
def test_entities_are_the_pipelines(strategy, ignored):
    (model, tokenizer), x = deepcopy(task_pair("tags")), "unseen ann met the unseen cat"
    pipe = hf.pipeline("ner", model, tokenizer=tokenizer, aggregation_strategy=strategy, ignore_labels=ignored)
    entities = pipe(x)
    first = unmask.explain(pipe, x, scale="probability", **QUICK)
    assert first.prediction == first.target
    assert first.target.startswith(x[entities[0]["start"] : entities[0]["end"]])
    assert first.output == pytest.approx(entities[0]["score"], abs=1e-5)
    for label in {entity["entity_group"] for entity in entities}:
        e = unmask.explain(pipe, x, None, label, "integrated_gradients", "probability", check=False)
        assert e.output == pytest.approx(max(one["score"] for one in entities if one["entity_group"] == label), 1e-4)
        assert unmask.explain(pipe, x, None, e.target, "lrp", "probability", check=False).output == e.output


def test_ignored_labels_are_not_the_default_answer():
    (model, tokenizer), x = deepcopy(task_pair("tags")), "ann met the cat bob sat"
    ignored = [hf.pipeline("ner", model, tokenizer=tokenizer, ignore_labels=[])(x)[0]["entity"]]
    pipe = hf.pipeline("ner", model, tokenizer=tokenizer, ignore_labels=ignored)
    assert unmask.explain(pipe, x, **QUICK).target.endswith(f": {pipe(x)[0]['entity']}")


@pytest.mark.parametrize(
    ("kind", "base", "x"),
    [("mask", hf.FillMaskPipeline, "the [MASK] sat"), ("tags", hf.TokenClassificationPipeline, "ann met the cat")],
)
def test_a_step_of_the_users_that_changes_a_text_answer_is_named(kind, base, x):
    class Mine(base):
        def preprocess(self, text, **options):
            return super().preprocess("bob " + text, **options)

    model, tokenizer = deepcopy(task_pair(kind))
    with pytest.raises(unmask.ModelError, match="its own 'preprocess'"):
        unmask.explain(Mine(model=model, tokenizer=tokenizer, device="cpu"), x, **QUICK)


@pytest.mark.parametrize(
    "settings",
    [{"prefix": "Who sat where? "}, {"add_special_tokens": False}, {"repetition_penalty": 0.05}, {"num_beams": 3}],
    ids=str,
)
def test_a_sequel_is_the_pipelines(settings):
    model, tokenizer = tiny()
    pipe = hf.pipeline("text-generation", model, tokenizer=tokenizer, do_sample=False, max_new_tokens=3, **settings)
    for x, length in ("The cat sat", 1), ([{"role": "user", "content": "Who sat?"}], 3):
        e = unmask.explain(pipe, x, **QUICK)
        written = pipe(x, return_tensors=True, max_new_tokens=length)[0]["generated_token_ids"]
        assert list(e.settings["answer ids"]) == written[-length:]
        assert e.prediction == e.target
        probabilities = model(torch.tensor([written])).logits[0, -length - 1 : -1].softmax(1)
        assert dict(e.probabilities)[e.target] == pytest.approx(
            probabilities[range(length), written[-length:]].prod().item(), 1e-3
        )


def test_a_prompt_that_the_pipeline_cuts_is_refused():
    model, tokenizer = tiny()
    pipe = hf.pipeline(
        "text-generation", model, tokenizer=tokenizer, tokenizer_encode_kwargs={"truncation": True, "max_length": 3}
    )
    with pytest.raises(unmask.ModelError, match="its truncation"):
        unmask.explain(pipe, "The cat sat on the mat", **QUICK)
