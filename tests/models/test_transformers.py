"""Hugging Face classifiers, as tiny random models with tokenizers made on the spot."""

from functools import cache

import numpy as np
import pytest
from models.oracles import shapley, word_shapley

import unmask

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
tokenizers = pytest.importorskip("tokenizers")

WINDOW = 24
FAMILIES = ["bert", "roberta", "gpt2", "gpt2 with padding", "bert with token types"]
TEXT = "a great unwatchable film"


def wordpiece(template):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "great", "film", "un", "##watch", "##able", "dull"]
    core = tokenizers.Tokenizer(tokenizers.models.WordPiece({w: i for i, w in enumerate(words)}, unk_token="[UNK]"))
    core.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    core.post_processor = tokenizers.processors.TemplateProcessing(
        template, special_tokens=[("[CLS]", 2), ("[SEP]", 3)]
    )
    names = ["input_ids", "token_type_ids", "attention_mask"]
    return core, {"pad_token": "[PAD]", "mask_token": "[MASK]", "model_input_names": names}


def byte_level(family):
    core = tokenizers.ByteLevelBPETokenizer()
    corpus = ["a great film", "film a dull un watch able", "great unable unwatch"]
    core.train_from_iterator(corpus, min_frequency=1, special_tokens=["<s>", "<pad>", "</s>"], show_progress=False)
    core = tokenizers.Tokenizer.from_str(core.to_str())
    if family == "roberta":
        core.post_processor = tokenizers.processors.RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
    return core, {"bos_token": "<s>", "eos_token": "</s>"} | ({} if family == "gpt2" else {"pad_token": "<pad>"})


@cache
def build(family, device, labels=("bad", "fine", "good"), problem=None):
    kind = family.split()[0]
    template = "[CLS]:1 $A:0 [SEP]:1" if "types" in family else "[CLS] $A [SEP]"
    core, special = wordpiece(template) if kind == "bert" else byte_level(family)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, **special)
    config = transformers.AutoConfig.for_model(
        kind,
        **{"vocab_size": len(tokenizer), "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2},
        **{"max_position_embeddings": WINDOW + 2 * (kind == "roberta"), "intermediate_size": 8},
        **{"pad_token_id": tokenizer.pad_token_id, "bos_token_id": 0, "eos_token_id": 2},
        **{"initializer_range": 0.5, "id2label": dict(enumerate(labels)), "problem_type": problem},
        label2id={label: i for i, label in enumerate(labels)},
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return transformers.AutoModelForSequenceClassification.from_config(config).to(device).eval(), tokenizer


def logits(pair, text, **options):
    model, tokenizer = pair
    inputs = tokenizer(text, return_tensors="pt", **options)
    if not inputs["input_ids"].numel():
        inputs = tokenizer(tokenizer.bos_token, return_tensors="pt")
    with torch.no_grad():
        return model(**inputs.to(model.device)).logits[0].cpu().double()


def good(pair, text, **options):
    return logits(pair, text, **options).softmax(0)[2].logit().item()


@pytest.mark.parametrize("family", FAMILIES)
def test_padding_and_batch_mates_do_not_change_the_answer(family, device):
    pair = build(family, device)
    e = unmask.explain(pair, TEXT, target="good")
    assert (e.parts, e.scale, e.notes) == (tuple(TEXT.split()), "log-odds", ())
    assert e.output == pytest.approx(good(pair, TEXT), abs=1e-4)
    np.testing.assert_allclose(e.values, word_shapley(lambda text: good(pair, text), e.parts), atol=1e-4)


def test_a_pipeline_and_a_folder_give_what_the_pair_gives(device, tmp_path):
    model, tokenizer = build("bert", device)
    pipeline = transformers.pipeline("text-classification", model=model, tokenizer=tokenizer, device=device)
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    expected, (direct,) = unmask.explain((model, tokenizer), TEXT), pipeline(TEXT)
    for form in (pipeline, tmp_path, str(tmp_path)):
        e = unmask.explain(form, TEXT, check=False)
        assert e.probabilities[0] == (direct["label"], pytest.approx(direct["score"], abs=1e-4))
        np.testing.assert_allclose(e.values, expected.values, atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES[:3])
def test_subword_pieces_are_merged_into_words_with_spans_in_the_original(family, device):
    pair, text = build(family, device), "unwatchable 😀  film"
    by_token, by_word = (unmask.explain(pair, text, method="gradient_x_input", parts=p) for p in ("token", "word"))
    assert (by_word.parts, by_word.spans) == (("unwatchable", "😀", "film"), ((0, 11), (12, 13), (15, 19)))
    assert [text[start:end] for start, end in by_token.spans] == list(by_token.parts)
    assert [part.strip() for part in by_token.parts].count("😀") == 1
    pieces = [value for value, (_, end) in zip(by_token.values, by_token.spans, strict=True) if end <= 11]
    assert len(pieces) > 1
    assert by_word.values[0] == pytest.approx(sum(pieces), abs=1e-6)


def test_tokens_are_dropped_from_the_ids_and_special_ones_stay(device):
    model, tokenizer = build("bert", device)
    ids = np.array(tokenizer("unwatchable film")["input_ids"])

    def payoffs(masks):
        with torch.no_grad():
            rows = (torch.tensor(ids[None, np.r_[True, mask, True]], device=device) for mask in masks)
            return [model(row).logits[0, 2].item() for row in rows]

    e = unmask.explain((model, tokenizer), "unwatchable film", target="good", parts="token", scale="margin")
    assert e.parts == ("un", "watch", "able", "film")
    np.testing.assert_allclose(e.values, shapley(payoffs, 4), atol=1e-4)


@pytest.mark.parametrize("family", ["bert", "bert with token types"])
def test_special_tokens_absorb_no_credit_and_the_baseline_is_stated(family, device):
    pair = build(family, device)
    e = unmask.explain(pair, TEXT, target="good", method="integrated_gradients", check=False)
    assert e.base == pytest.approx(good(pair, "[MASK] " * 6), abs=1e-4)
    assert e.values.sum() == pytest.approx(good(pair, TEXT) - e.base, rel=0.02)
    assert "[MASK]" in " ".join(e.notes)


def test_a_decoder_without_a_padding_token_integrates_as_one_with_it(device):
    pairs = build("gpt2", device), (build("gpt2 with padding", device)[0], build("gpt2", device)[1])
    singly, batched = (unmask.explain(pair, TEXT, method="integrated_gradients", check=False) for pair in pairs)
    np.testing.assert_allclose(singly.values, batched.values, atol=0.02 * np.abs(batched.values).max())


@pytest.mark.parametrize("family", FAMILIES[:3])
def test_text_longer_than_the_window_is_marked_and_never_slides_in(family, device):
    pair = build(family, device)
    fitting = WINDOW - 2 * (family != "gpt2")
    fits = " ".join(["a", *["great", "film"] * WINDOW][:fitting])
    whole = unmask.explain(pair, fits, target="good", method="occlusion", check=False)
    assert whole.unseen is None
    for text in (fits + " dull", fits + " dull" * 50):
        e = unmask.explain(pair, text, target="good", method="occlusion", check=False)
        assert (e.unseen, e.notes) == ((len(fits), len(text)), ())
        assert e.output == pytest.approx(good(pair, text, truncation=True, max_length=WINDOW), abs=1e-4)
        np.testing.assert_allclose(e.values, whole.values, atol=1e-5)


def test_regression_and_multi_label_heads_get_no_softmax(device):
    pair = build("bert", device, ("score",))
    e = unmask.explain(pair, TEXT, check=False)
    assert (e.scale, e.output) == ("raw", pytest.approx(logits(pair, TEXT).item(), abs=1e-5))
    pair = build("bert", device, problem="multi_label_classification")
    e = unmask.explain(pair, TEXT, target="fine", scale="probability", check=False)
    assert e.output == pytest.approx(logits(pair, TEXT)[1].sigmoid().item(), abs=1e-5)


def test_a_users_own_head_on_a_pretrained_model_is_accepted(device):
    model, tokenizer = build("bert", device)

    class Mine(transformers.BertPreTrainedModel):
        def forward(self, input_ids, attention_mask):
            return self.whole(input_ids, attention_mask).logits

    mine = Mine(model.config).eval()
    mine.whole = model
    e = unmask.explain((mine, tokenizer), TEXT, target=2, scale="log-odds", check=False)
    assert e.output == pytest.approx(good((model, tokenizer), TEXT), abs=1e-4)


def test_what_is_no_text_classifier_is_refused(device, tmp_path):
    model, tokenizer = build("bert", device)
    model.bert.save_pretrained(tmp_path)
    zero_shot = transformers.pipeline("zero-shot-classification", model=model, tokenizer=tokenizer, device=device)
    causes = [
        (tmp_path, "no trained head"),
        ((model.bert, tokenizer), "not a text classifier"),
        (zero_shot, "needs its labels"),
        (model, r"pass the pair \(model, tokenizer\)"),
    ]
    for form, cause in causes:
        with pytest.raises(unmask.UnmaskError, match=cause):
            unmask.explain(form, TEXT)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_traced_module_gets_the_arguments_that_it_names(jit):
    class Mean(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.table = torch.nn.Embedding.from_pretrained(torch.arange(36.0).sin().view(12, 3))

        def forward(self, input_ids, attention_mask):
            return (self.table(input_ids) * attention_mask[..., None]).sum(1)

    plain, tokenizer = Mean(), build("bert", "cpu")[1]
    traced = jit("trace")(plain, (torch.ones(2, 5, dtype=torch.long),) * 2)
    actual, expected = (unmask.explain((net, tokenizer), TEXT).values for net in (traced, plain))
    assert actual == pytest.approx(expected, abs=1e-5)
