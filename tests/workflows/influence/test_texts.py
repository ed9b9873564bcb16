"""Influence in a language model: the sizes of its scores, and the forms that its data and checkpoints come in."""

from copy import deepcopy

import numpy as np
import pytest

import unmask
from unmask.core.errors import InputError
from unmask.readers.labelled import read_labelled
from unmask.readers.options import ReadOptions

torch = pytest.importorskip("torch")
from tiny_language_models import tiny  # noqa: E402

TEXTS = ["The cat sat on the mat.", "John gave Mary a bottle of milk.", "Who sat where?"]


def test_few_texts_are_worth_no_more_than_a_blind_guess_costs(monkeypatch):
    model, reader = pair = tiny()
    result = unmask.influence(pair, TEXTS, TEXTS, self_influence=True)
    tokens = sum(len(reader(text).input_ids) - 1 for text in TEXTS)
    assert result.self_influence.sum() == pytest.approx(tokens * np.log(model.config.vocab_size))
    np.testing.assert_allclose(result.scores.diagonal(), result.self_influence, rtol=1e-3)
    np.testing.assert_allclose(unmask.influence(pair, TEXTS, TEXTS).scores, result.scores, rtol=1e-5)
    assert "divided by" in result.summary()
    assert "divided by" not in unmask.influence(pair, TEXTS, TEXTS, damping=1e4).summary()

    monkeypatch.setattr("unmask.workflows.influence.network.scorer._MEASURED", 0)
    ratios = unmask.influence(pair, TEXTS, TEXTS).scores / result.scores
    assert ratios.min() > 5 and np.ptp(ratios) < 1e-4 * ratios.min()


def test_a_tokenizers_output_keeps_its_labels():
    _, reader = pair = tiny()
    reader.pad_token, reader.padding_side = "</s>", "left"
    prompts, sequels = ["The cat sat on", "John gave Mary a bottle of"], [" the", " milk"]
    batch = reader(list(map(str.__add__, prompts, sequels)), padding=True, return_tensors="pt")
    batch["labels"] = batch["input_ids"].clone()
    batch["labels"][:, :-1] = -100
    result, expected = (unmask.influence(pair, data, data, damping=1e7) for data in (batch, (prompts, sequels)))
    np.testing.assert_allclose(result.test_losses, expected.test_losses, rtol=1e-4)
    np.testing.assert_allclose(result.scores, expected.scores, rtol=1e-3)
    alone, text = (unmask.influence(pair, TEXTS, test).scores for test in (reader(TEXTS[0]), TEXTS[0]))
    np.testing.assert_allclose(alone, text, rtol=1e-4)


@pytest.mark.parametrize(
    ("train", "cause"),
    [
        ([[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes"}]] * 3, "apply_chat_template"),
        ([{"prompt": "Hi", "completion": "Yes"}] * 3, "items with input_ids"),
        ((TEXTS, ["Yes", None, "No"]), "continuations is None"),
        ((TEXTS, np.array([1, np.nan, 3])), "continuations is nan"),
    ],
)
def test_examples_of_another_form_are_named(train, cause):
    with pytest.raises(InputError, match=cause):
        unmask.influence(tiny(), train, "The cat sat.")


def test_a_number_that_is_read_as_a_continuation_is_shown():
    assert "The continuation is 1" in unmask.influence(tiny(), (TEXTS, [0, 1, 0]), (TEXTS[:1], [1])).summary()


def test_factors_are_refused_when_a_late_text_has_changed(tmp_path):
    pair, file, texts = tiny(), tmp_path / "factors.npz", ["Who sat"] * 257
    unmask.influence(pair, texts, "The cat", factors=file)
    with pytest.raises(InputError, match="another training set"):
        unmask.influence(pair, [*texts[1:], "The mat"], "The cat", factors=file)


def test_tracin_reads_a_folder_that_holds_an_adapter_alone(tmp_path):
    """PEFT keeps each adapter's layers in a dictionary, and saves them without its key."""
    from safetensors.torch import save_file

    class Adapted(torch.nn.Module):
        def __init__(self, base):
            super().__init__()
            self.base, self.extra = base, torch.nn.ModuleDict({"default": deepcopy(base).requires_grad_()})

        def forward(self, x):
            return self.base(x) + self.extra["default"](x)

    model, reader = tiny()
    mlp = model.requires_grad_(False).model.layers[0].mlp
    mlp.up_proj, model.active_adapter = Adapted(mlp.up_proj), "default"
    early = deepcopy(model)
    weight = early.model.layers[0].mlp.up_proj.extra["default"].weight.data.mul_(0.5)
    save_file({"model.layers.0.mlp.up_proj.extra.weight": weight}, tmp_path / "adapter_model.safetensors")
    result, expected = (
        unmask.influence((model, reader), TEXTS, TEXTS, checkpoints=[checkpoint]) for checkpoint in (tmp_path, early)
    )
    np.testing.assert_array_equal(result.scores, expected.scores)


def test_a_checkpoint_may_come_from_a_wrapper_of_the_model():
    model, _ = pair = tiny()
    wrapped = {f"module._orig_mod.{name}": weight for name, weight in model.state_dict().items()}
    result, expected = (
        unmask.influence(pair, TEXTS, TEXTS, checkpoints=[checkpoint]) for checkpoint in (wrapped, model)
    )
    np.testing.assert_allclose(result.scores, expected.scores)


def test_continuations_in_a_file_stay_as_they_are_written(tmp_path):
    (tmp_path / "train.csv").write_text("prompt,answer\nThe agent is,007\nOne and two is,3\nSodium is,NA\n")
    examples = read_labelled(tmp_path / "train.csv", unmask.wrap(tiny()), "answer", "prompt", [], ReadOptions())
    assert examples.labels.tolist() == ["007", "3", "NA"]


def test_a_continuation_gets_no_space_where_the_model_expects_none():
    model, reader = pair = tiny()
    prompt = "The cat sat on the mat="
    whole = torch.tensor([reader(prompt).input_ids + reader("at", add_special_tokens=False).input_ids])
    labels = whole.masked_fill(torch.arange(whole.shape[1]) < len(reader(prompt).input_ids), -100)
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(15):
        optimizer.zero_grad()
        model(whole, labels=labels).loss.backward()
        optimizer.step()
    texts, tokens = ([prompt], ["at"]), {"input_ids": whole, "labels": labels}
    result, expected = (unmask.influence(pair, data, data, damping=1e4) for data in (texts, tokens))
    own = model(whole, labels=labels).loss.item() * (labels >= 0).sum().item()
    assert result.test_losses[0] == pytest.approx(own, rel=1e-3)
    np.testing.assert_allclose(result.scores, expected.scores, rtol=1e-3)
