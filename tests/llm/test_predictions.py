"""Tokens, neighbours, next tokens and sequels; and that every view shows, saves and has a command."""

import io
import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console
from scipy.spatial.distance import pdist
from scipy.stats import entropy
from tiny_language_models import tiny

import unmask
from unmask import llm
from unmask.cli.main import main
from unmask.core.errors import InputError, ModelError
from unmask.llm.internals.generate.result import Sequel
from unmask.numerics.projection import project_to_plane
from unmask.report.blocks import Piece
from unmask.report.interactive import TokenMap
from unmask.report.terminal import show

TEXT = "The cat sat on the mat"
PAIR = tiny()
#: Each function, what else it takes, and the same for its command.
VIEWS = dict.fromkeys(("tokens", "neighbours", "attention", "lens", "next_tokens", "generate", "inspect"), ((), ()))
VIEWS["heads"] = ("Mary",), ("--answer", "Mary")
VIEWS["patch"] = ("The cat sat on the milk", "Mary"), ("--corrupted", "The cat sat on the milk", "--answer", "Mary")


def logits_of(pair, ids):
    return pair[0](torch.tensor([list(ids)], device=pair[0].device)).logits[0].detach().cpu().double()


def test_tokens_that_are_part_of_a_character_show_as_such():
    result = llm.tokens(PAIR, "The cat é")
    assert result.tokens == ("<s>", "The", " cat", " ", "é[1/2]", "é[2/2]")
    assert result.spans.tolist() == [[0, 0], [0, 3], [3, 7], [7, 8], [8, 9], [8, 9]]
    assert result.special == (True, *[False] * 5)
    everything = llm.next_tokens(PAIR, TEXT, top=10**6).tokens
    assert "\\xc3" in everything and len(set(everything)) == len(PAIR[1])


@given(st.text(st.characters(codec="ascii"), min_size=1, max_size=30).filter(str.strip))
def test_tokens_spell_the_text(text):
    assert "".join(llm.tokens(PAIR, text).tokens[1:]) == text


@pytest.mark.parametrize("temperature", [0.3, 1, 4])
def test_next_tokens_are_shares_of_the_whole_vocabulary(temperature, device):
    pair = tiny("Gemma2", device)
    result = llm.next_tokens(pair, TEXT, temperature=temperature, top=4)
    chances = (logits_of(pair, pair[1](TEXT)["input_ids"])[-1] / temperature).softmax(-1)
    assert result.ids.tolist() == chances.topk(4).indices.tolist()
    np.testing.assert_allclose(result.probabilities, chances.topk(4).values, atol=1e-5)
    assert result.entropy == pytest.approx(entropy(chances, base=2), abs=1e-4)


def test_temperature_zero_is_greedy():
    assert llm.next_tokens(PAIR, TEXT, temperature=0, top=2).probabilities.tolist() == [1, 0]
    result = llm.generate(PAIR, TEXT, 5, temperature=0)
    assert result.sampled.text == result.greedy.text


@pytest.mark.parametrize("family", ["GPT2", "Mistral", "Gemma2"])
def test_sequels_agree_with_the_model_run_without_a_cache(family, device):
    pair = tiny(family, device)
    result, start = llm.generate(pair, TEXT, 12, temperature=1.5), pair[1](TEXT)["input_ids"]
    for sequel in (result.sampled, result.greedy):
        chances = logits_of(pair, [*start, *sequel.ids])[len(start) - 1 : -1].softmax(-1)
        np.testing.assert_allclose(
            sequel.probabilities, chances[range(len(sequel.ids)), sequel.ids.tolist()], atol=1e-4
        )
        np.testing.assert_allclose(
            [[p for _, p in row] for row in sequel.alternatives], chances.topk(5).values, atol=1e-4
        )
    assert result.greedy.ids.tolist() == chances.argmax(-1).tolist()


def test_a_sample_is_the_seeds_draw_at_the_temperature():
    for seed in range(5):
        chances = (logits_of(PAIR, PAIR[1](TEXT)["input_ids"])[-1] / 0.6).softmax(-1).numpy()
        drawn = np.random.default_rng(seed).choice(len(chances), p=chances)
        assert llm.generate(PAIR, TEXT, 1, 0.6, seed).sampled.ids.tolist() == [drawn]


@pytest.mark.parametrize(
    ("written", "marked"),
    [("xabcdabcdaby", ".....######."), ("aaaaab", ".####."), ("abab", "...."), ("abcdxabcd", "........."), ("a", ".")],
)
def test_loops_are_marked_from_their_second_round(written, marked):
    ids = np.array([*map(ord, written)])
    looping = Sequel(written, tuple(written), ids, np.ones(len(ids)), ((),) * len(ids), "length").looping
    assert "".join(".#"[int(flag)] for flag in looping) == marked


def test_a_sequel_says_why_it_stopped():
    assert llm.generate(tiny(window=9), TEXT).greedy.stop == "window"
    full = tiny(window=7)
    with pytest.raises(InputError, match="window"):
        llm.generate(full, TEXT)
    assert "no room to write" in llm.inspect(full, TEXT).summary()
    model, _ = pair = tiny()
    model.generation_config.eos_token_id = int(llm.next_tokens(pair, TEXT).ids[0])
    assert "greedy one is empty" in llm.generate(pair, TEXT, 3).summary()


def test_neighbours_are_the_nearest_by_cosine_and_position_is_measured():
    model, _ = pair = tiny("GPT2")
    result, body = llm.neighbours(pair, TEXT, top=3), model.transformer
    table = body.wte.weight.detach()
    cosines = torch.cosine_similarity(table[result.ids.tolist(), None], table, dim=-1).topk(4)
    assert result.tokens == ("The", " cat", " sat", " on", " the", " mat")
    assert result.nearest_ids.tolist() == cosines.indices[:, 1:].tolist()
    np.testing.assert_allclose(result.similarities, cosines.values[:, 1:], atol=1e-5)
    placed = table[result.ids[-1]] + body.wpe.weight.detach()[:32]
    np.testing.assert_allclose(result.position, torch.cosine_similarity(placed, placed[-1:]), atol=1e-5)
    assert "Nothing is added for position" in llm.neighbours(PAIR, TEXT).summary()


def test_a_map_keeps_the_distances_of_points_on_a_plane_and_admits_when_it_cannot():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(12, 2)) @ rng.normal(size=(2, 30))
    np.testing.assert_allclose(pdist(project_to_plane(vectors)[0]), pdist(vectors), atol=1e-6)
    places, stress = project_to_plane(np.eye(12))
    assert stress == pytest.approx(np.mean((pdist(places) / np.sqrt(2) - 1) ** 2))


@pytest.mark.parametrize("name", VIEWS)
def test_every_view_shows_saves_and_loads(name, tmp_path):
    result = getattr(llm, name)(PAIR, TEXT, *VIEWS[name][0])
    loaded = unmask.load(result.save(tmp_path / "result.json"))
    assert loaded.to_html() == result.to_html()
    assert loaded.to_frame().equals(result.to_frame())
    assert len(result.summary("expert")) > len(result.summary())
    show(result.page(), Console(file=(screen := io.StringIO()), width=300), "expert")
    assert repr(result).partition(": ")[2][:-1] in screen.getvalue()
    if name in ("inspect", "heads", "patch"):  # the first draws all the others
        assert len(result.plot().axes) > 5


def test_a_legend_under_a_narrow_heat_map_runs_from_left_to_right():
    legends = [axes for axes in llm.patch(PAIR, TEXT, *VIEWS["patch"][0]).plot().axes if "marked" in axes.get_xlabel()]
    assert len(legends) == 2 and all(axes.get_position().width > 0.15 for axes in legends)


def test_names_on_a_map_do_not_cover_one_another():
    places = TokenMap((Piece("word"),) * 4, (0,) * 4, np.array([[0, 0], [0, 0], [0.01, 0], [1, 1]])).places
    assert pdist(places[:, 1:]).min() >= 4


def test_a_damaged_file_is_refused(tmp_path):
    saved = json.loads(llm.inspect(PAIR, TEXT, length=2).to_json())
    saved["attention"]["tokens"].pop()
    (tmp_path / "cut.json").write_text(json.dumps(saved))
    with pytest.raises(InputError, match="damaged"):
        unmask.load(tmp_path / "cut.json")


@pytest.mark.parametrize("name", VIEWS)
def test_a_model_of_the_wrong_kind_is_refused(name):
    with pytest.raises(ModelError, match="not a causal language model"):
        getattr(llm, name)(torch.nn.Linear(2, 2), TEXT, *VIEWS[name][0])


@pytest.mark.parametrize("options", [{"temperature": -1}, {"temperature": np.nan}, {"top": 0}, {"top": 2.5}])
def test_a_bad_setting_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        llm.next_tokens(PAIR, TEXT, **options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("model")
    for part in PAIR:
        part.save_pretrained(path)
    return str(path)


@pytest.mark.parametrize("name", VIEWS)
def test_a_command_gives_its_functions_result(name, folder, capfd):
    assert main(["llm", name.replace("_", "-"), folder, "--text", TEXT, "--json", *VIEWS[name][1]]) == 0
    assert capfd.readouterr().out.strip() == getattr(llm, name)(folder, TEXT, *VIEWS[name][0]).to_json()


def test_a_prompt_comes_from_a_file_and_goes_through_the_chat_template(folder, tmp_path, capfd):
    (file := tmp_path / "prompt.txt").write_text("\ufeffWho sat?\r\n", encoding="utf-8")
    assert main(["llm", "tokens", folder, str(file), "--system", "Be brief.", "--json"]) == 0
    expected = "<s><|turn|>system\nBe brief.</s>\n<|turn|>user\nWho sat?</s>\n<|turn|>assistant\n"
    assert json.loads(capfd.readouterr().out)["text"] == expected
    assert main(["llm", "tokens", folder, str(file), "--text", "both"]) == 2
    assert "Give one prompt" in capfd.readouterr().err
