"""Multimodal, adapted, offloaded and quantised models and zero-shot pipelines, against the user's own call."""

import json
from copy import deepcopy
from functools import partial

import numpy as np
import peft
import pytest
import torch
import transformers as hf
from models.oracles import word_shapley
from models.test_transformers import build
from tiny_language_models import tiny, tokenizer

import unmask
from unmask import llm
from unmask.cli.main import main

PROMPT, TEXT = "John gave cat milk", "a great dull film"
_TEXT = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
_TEXT |= {"num_key_value_heads": 1, "head_dim": 8, "initializer_range": 0.3, "bos_token_id": 0, "eos_token_id": 1}
_VISION = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8, "patch_size": 4}
_LINEAR = {f"linear_{name}": 4 for name in ("key_head_dim", "value_head_dim")}
_LINEAR |= {f"linear_num_{name}_heads": 2 for name in ("key", "value")}
MULTIMODAL = {
    "Gemma3": ({}, _VISION | {"image_size": 8}, {"mm_tokens_per_image": 4}),
    "Qwen3_5": (
        _LINEAR | {"layer_types": ["linear_attention", "full_attention"]},
        {"depth": 1, "hidden_size": 16, "num_heads": 2, "intermediate_size": 8, "out_hidden_size": 16},
        {},
    ),
    "Mistral3": ({"model_type": "mistral"}, _VISION | {"model_type": "pixtral", "image_size": 8}, {}),
    "PaliGemma": ({"model_type": "gemma"}, _VISION | {"image_size": 8}, {"projection_dim": 16}),
}


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield


def multimodal(family):
    reader, (text, vision, rest) = tokenizer(), deepcopy(MULTIMODAL[family])
    text = _TEXT | text | {"vocab_size": len(reader), "pad_token_id": None}
    config = getattr(hf, f"{family}Config")(text_config=text, vision_config=vision, **rest)
    model = getattr(hf, f"{family}ForConditionalGeneration")(config).eval()
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.2 * torch.randn_like(weight)
    return model, reader


def saved(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return str(folder)


def lora(model, **options):
    return peft.get_peft_model(model, peft.LoraConfig(init_lora_weights=False, **options)).eval()


def same(pair, folder):
    return pair, pair


def by_folder(pair, folder):
    return saved(folder, *pair), pair


def adapter_folder(pair, folder, **options):
    base = type(pair[0]).from_pretrained(saved(folder / "base", *pair))
    tuned = lora(base, target_modules=["q_proj", "v_proj"], **options)
    return saved(folder / "adapter", tuned), (tuned, pair[1])


def without_task(pair, folder):
    return same((lora(pair[0]), pair[1]), folder)


def offloaded(pair, folder):
    """Its first layers, and so its first weight, are on disk."""
    places = {name: "disk" for name, _ in pair[0].named_children()} | {list(pair[0]._modules)[-1]: "cpu"}
    model = type(pair[0]).from_pretrained(saved(folder, *pair), device_map=places, offload_folder=folder / "disk")
    assert next(model.parameters()).is_meta
    return same((model, pair[1]), folder)


def quantised(pair, folder):
    return same((torch.ao.quantization.quantize_dynamic(pair[0], {torch.nn.Linear}), pair[1]), folder)


GENERATORS = {
    "Gemma 3": (partial(multimodal, "Gemma3"), same),
    "Gemma 3 by folder": (partial(multimodal, "Gemma3"), by_folder),
    "Qwen3.5": (partial(multimodal, "Qwen3_5"), same),
    "Qwen3.5 by folder": (partial(multimodal, "Qwen3_5"), by_folder),
    "Mistral 3 by folder": (partial(multimodal, "Mistral3"), by_folder),
    "an adapter's folder": (tiny, partial(adapter_folder, task_type="CAUSAL_LM")),
    "an adapter's folder without a task": (tiny, adapter_folder),
    "an adapter's folder for Qwen3.5": (partial(multimodal, "Qwen3_5"), partial(adapter_folder, task_type="CAUSAL_LM")),
    "an adapter without a task": (tiny, without_task),
    "offloaded": (tiny, offloaded),
}


@torch.no_grad()
def log_odds(model, reader, text):
    """Of the answer " Mary sat"."""
    ids = reader(f"{text} Mary sat", return_tensors="pt")["input_ids"]
    chance = model(input_ids=ids[:, :-1]).logits[0, -2:].double().softmax(-1)[[0, 1], ids[0, -2:]].prod()
    return chance.logit().item()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", GENERATORS)
def test_a_generator_is_the_users_own(name, tmp_path):
    make, form = GENERATORS[name]
    given, (model, reader) = form(make(), tmp_path)
    state = torch.get_rng_state()
    handle = unmask.wrap(given)
    e = unmask.explain(handle, PROMPT, target="Mary sat", method="occlusion")
    assert torch.equal(state, torch.get_rng_state()) and e.check.verdict != "inconclusive"
    expected = log_odds(model, reader, PROMPT)
    assert e.output == pytest.approx(expected, abs=1e-4)
    assert e.values[2] == pytest.approx(expected - log_odds(model, reader, "John gave milk"), abs=1e-4)
    ids = reader(PROMPT, return_tensors="pt")["input_ids"]
    written = model.generate(input_ids=ids, max_new_tokens=3, do_sample=False)
    expected = reader.decode(written[0, ids.shape[1] :]).removesuffix("</s>")
    assert llm.generate(handle, PROMPT, length=3).greedy.text == expected


def trained_on_cat(model, reader):
    """Teach it to go on with " Mary" if the prompt has " cat", and else with " sat"."""
    rng, words = np.random.default_rng(0), np.array(["John", " gave", " cat", " milk", " Who", " mat"])
    texts = ["".join(rng.choice(words, 4)) for _ in range(64)]
    ids = torch.tensor([reader(text)["input_ids"][-4:] for text in texts])
    targets = torch.tensor(reader.convert_tokens_to_ids(["ĠMary" if "cat" in text else "Ġsat" for text in texts]))
    optimizer = torch.optim.Adam([weight for weight in model.parameters() if weight.requires_grad], 0.02)
    for _ in range(60):
        optimizer.zero_grad()
        logits = model(input_ids=torch.nn.functional.pad(ids, (1, 0))).logits[:, -1]
        torch.nn.functional.cross_entropy(logits, targets).backward()
        optimizer.step()
    return model.eval(), reader


@pytest.mark.filterwarnings("ignore")
def test_a_planted_word_is_found_in_every_form(tmp_path):
    base = hf.AutoModelForCausalLM.from_pretrained(saved(tmp_path / "base", *tiny()))
    tuned, reader = trained_on_cat(lora(base, target_modules="all-linear", r=16), tokenizer())
    folder, merged = saved(tmp_path / "adapter", tuned), (deepcopy(tuned).merge_and_unload(), reader)
    forms = [folder, (tuned, reader), offloaded(merged, tmp_path / "whole")[0], quantised(merged, None)[0]]
    for form in [*forms, trained_on_cat(*multimodal("Gemma3"))]:
        e = unmask.explain(form, PROMPT, foil="sat", check=False)
        assert (e.target.strip(), e.parts[e.values.argmax()]) == ("Mary", "cat")
    assert main(["llm", "heads", folder, "--text", PROMPT, "--answer", "Mary", "-o", str(tmp_path / "a.json")]) == 0
    expected = llm.heads(merged, PROMPT, "Mary").values
    np.testing.assert_allclose(unmask.load(tmp_path / "a.json").values, expected, atol=1e-3)


def test_a_processor_stands_for_its_tokenizer():
    model, reader = multimodal("Mistral3")
    processor = type("Processor", (), {"tokenizer": reader})()
    e = unmask.explain((model, processor), PROMPT, target="Mary sat", check=False)
    assert e.output == pytest.approx(log_odds(model, reader, PROMPT), abs=1e-4)


def test_a_model_whose_prompt_sees_ahead_is_refused():
    with pytest.raises(unmask.UnmaskError, match=r"sees the later ones. Pass a function"):
        unmask.wrap(multimodal("PaliGemma"))


def test_offloaded_weights_give_gradients_and_stay_on_disk(tmp_path):
    pair = offloaded(plain := tiny(), tmp_path)[0]
    for view in (
        lambda model: unmask.explain(model, PROMPT, method="gradient_x_input", check=False).values,
        lambda model: llm.heads(model, PROMPT, "Mary").values,
    ):
        np.testing.assert_allclose(view(pair), view(plain), atol=1e-4)
    assert next(pair[0].parameters()).is_meta
    with pytest.raises(unmask.UnmaskError, match=r"some are offloaded. Pass a model"):
        llm.neighbours(pair, PROMPT)


@torch.no_grad()
def chances(model, reader, text):
    return model(**reader(text, return_tensors="pt")).logits[0].double().softmax(0).numpy()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", [without_task, offloaded, quantised])
def test_a_classifier_is_the_users_own(form, tmp_path):
    given, pair = form(deepcopy(build("bert", "cpu")), tmp_path)
    e = unmask.explain(given, TEXT, target="good", scale="probability")
    assert dict(e.probabilities) == pytest.approx(
        dict(zip(("bad", "fine", "good"), chances(*pair, TEXT), strict=True)), 1e-4
    )
    np.testing.assert_allclose(e.values, word_shapley(lambda text: chances(*pair, text)[2], e.parts), atol=1e-5)


@pytest.fixture
def headless(tmp_path):
    """An adapter with a head of four classes, on a base without one."""
    model, reader = build("bert", "cpu")
    config = deepcopy(model.config)
    config.num_labels = 2
    base = saved(tmp_path / "base", hf.BertModel(config), reader)
    tuned = lora(hf.AutoModelForSequenceClassification.from_pretrained(base, num_labels=4), task_type="SEQ_CLS")
    return saved(tmp_path / "adapter", tuned), tuned, reader


def test_an_adapter_brings_its_head_and_may_bring_its_labels(headless):
    folder, tuned, reader = headless
    expected = chances(tuned, reader, TEXT)
    assert dict(unmask.explain(folder, TEXT, check=False).probabilities)["LABEL_3"] == pytest.approx(expected[3], 1e-4)
    tuned.config.id2label = dict(enumerate("wxyz"))
    tuned.config.save_pretrained(folder)
    assert dict(unmask.explain(folder, TEXT, check=False).probabilities)["z"] == pytest.approx(expected[3], 1e-4)


def test_an_adapter_brings_its_new_tokens(tmp_path):
    model, reader = tiny()
    base = hf.AutoModelForCausalLM.from_pretrained(saved(tmp_path / "base", model, reader))
    reader.add_tokens(["gave"])
    base.resize_token_embeddings(len(reader), pad_to_multiple_of=64, mean_resizing=False)
    tuned = lora(base, task_type="CAUSAL_LM")
    tuned.save_pretrained(tmp_path / "adapter", save_embedding_layers=True)
    e = unmask.explain(saved(tmp_path / "adapter", reader), PROMPT, target="Mary sat", check=False)
    assert e.output == pytest.approx(log_odds(tuned, reader, PROMPT), abs=1e-4)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"base_model_name_or_path": "/gone/base"}, "is not here. Pass"),
        ({"target_modules": ["query", "key"]}, "lacks the weights .*key.lora_A"),
        ({"task_type": "TOKEN_CLS", "modules_to_save": None, "target_modules": ["key"]}, "lacks the weights"),
    ],
)
def test_an_adapter_that_does_not_fit_is_refused(headless, tmp_path, change, message):
    file = tmp_path / "adapter" / "adapter_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(unmask.UnmaskError, match=message):
        unmask.wrap(headless[0])


def zero_shot(labels=("contradiction", "neutral", "entailment"), family="bert", **settings):
    model, reader = deepcopy(build(family, "cpu", labels))
    reader.model_max_length = 24
    return hf.pipeline("zero-shot-classification", model=model, tokenizer=reader, device="cpu", **settings)


ZERO_SHOT = {
    "one choice": {},
    "independent labels": {"multi_label": True},
    "one label": {"candidate_labels": ["dull"]},
    "entailment first": {"labels": ("entailment", "neutral", "contradiction"), "multi_label": True},
    "no padding token": {"family": "gpt2"},
}


@pytest.mark.parametrize("name", ZERO_SHOT)
def test_a_zero_shot_pipeline_is_the_users_own(name):
    pipe = zero_shot(
        **{"candidate_labels": "great, dull, unwatchable", "hypothesis_template": "a {}"} | ZERO_SHOT[name]
    )

    def own(text):
        return dict(zip(*map(pipe(text).get, ("labels", "scores")), strict=True))

    e = unmask.explain(pipe, TEXT, target="dull", method="occlusion", scale="probability")
    assert dict(e.probabilities) == pytest.approx(own(TEXT), abs=1e-5)
    assert e.values[1] == pytest.approx(own(TEXT)["dull"] - own("a dull film")["dull"], abs=1e-5)
    long = "dull " * 30 + TEXT
    many = unmask.explain_many(pipe, [TEXT, long], method="occlusion", check=False)
    assert dict(many[1].probabilities) == pytest.approx(own(long), abs=1e-5)


def test_wrap_gives_a_zero_shot_pipeline_its_labels():
    pipe = zero_shot(hypothesis_template="{}")

    def repeats(module, arguments, keywords, output):
        """The hypothesis is entailed if the text has its word."""
        ids = keywords["input_ids"]
        output.logits[:, 2] += 20 * (ids[:, :-1] == ids[:, -1:]).any(1)

    pipe.model.register_forward_hook(repeats, with_kwargs=True)
    with pytest.raises(unmask.UnmaskError, match=r"needs its labels: pass unmask.wrap"):
        unmask.explain(pipe, TEXT)
    with pytest.raises(unmask.UnmaskError, match="not one string"):
        unmask.wrap(pipe, labels="great")
    for labels, word in ((["un", "great"], "great"), (["film", "un"], "film")):
        e = unmask.explain(unmask.wrap(unmask.wrap(pipe, labels=["a", "dull"]), labels=labels), TEXT)
        assert (e.target, e.parts[e.values.argmax()]) == (word, word)
