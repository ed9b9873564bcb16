import json
from copy import copy
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tiny_language_models import FAMILIES, tiny

import unmask
from unmask.cli.main import main
from unmask.llm import diff, memorized, teacher_forcing
from unmask.llm.token_text import token_strings

PLANTED = "Quick zebras vex John, who hid my jade box under Wolf Bridge."
UNSEEN = "Every morning the baker walks her grey dog along the empty pier."
LOOP, COUNT = "ha ho " * 12, " ".join(map(str, range(10, 28)))


@pytest.fixture(scope="module")
def trained(device):
    model, tokenizer = tiny(device=device, window=96)
    batch = [torch.tensor([tokenizer(text).input_ids], device=device) for text in (PLANTED, LOOP, COUNT)]
    optimiser = torch.optim.Adam(model.parameters(), 0.02)
    rng = np.random.default_rng(0)
    for _ in range(200):
        optimiser.zero_grad()
        # The passage also follows noise, so that it is known wherever it stands.
        noise = torch.tensor(rng.integers(3, len(tokenizer), (4, rng.integers(1, 30))), device=device)
        shifted = torch.cat([batch[0][:, :1].expand(4, -1), noise, batch[0][:, 1:].expand(4, -1)], 1)
        unscored = torch.arange(shifted.shape[1], device=device) <= noise.shape[1] + 1
        model(shifted, labels=shifted.masked_fill(unscored, -100)).loss.backward()
        sum(model(ids, labels=ids).loss for ids in batch).backward()
        optimiser.step()
    return model, tokenizer


def greedy(pair, ids, count):
    ids = torch.tensor([ids], device=pair[0].device)
    return pair[0].generate(ids, max_new_tokens=count, do_sample=False, pad_token_id=1)[0, ids.shape[1] :].tolist()


def test_a_planted_passage_is_found_and_nothing_else(trained, tmp_path):
    result = memorized(trained, [PLANTED, UNSEEN, LOOP, COUNT, PLANTED[:12]])
    assert [recall.verdict for recall in result] == ["whole", "no", "repetitive", "repetitive", "too short"]
    assert min(result[2].guessed, result[3].guessed) > 0.9  # the model does complete them
    ids, size = trained[1](PLANTED).input_ids, result[0].prefix_tokens
    works = [greedy(trained, ids[:k], len(ids) - k) == ids[k:] for k in range(2, size + 2)]
    assert works == [False] * (size - 1) + [True]
    assert result[0].prefix + result[0].passage == PLANTED
    assert unmask.load(result.save(tmp_path / "a.json")).to_html() == result.to_html()
    assert not memorized(tiny(), PLANTED)[0].memorized


def test_a_passage_past_the_window_is_found(trained):
    result = memorized(trained, f"{UNSEEN * 3}{PLANTED} {UNSEEN}", min_tokens=12)
    recall, tokenizer = result[0], trained[1]
    assert (recall.verdict, recall.windows > 1) == ("part", True)
    assert recall.passage in PLANTED
    assert (
        tokenizer.decode(greedy(trained, tokenizer(recall.prefix).input_ids, recall.passage_tokens)) == recall.passage
    )
    assert "windows" in result.summary()


@given(st.integers(1, 200), st.integers(0, 2), st.integers(4, 50))
def test_windows_cover_every_token_and_overlap(size, lead, window):
    cuts = teacher_forcing.sliding_windows(size + lead, lead, window)
    assert set(np.concatenate(cuts)) == set(range(size + lead))
    assert all(lead < len(cut) <= window for cut in cuts)
    assert all(later[lead] in cut for cut, later in pairwise(cuts))


@pytest.mark.parametrize("family", FAMILIES)
def test_diff_equals_plain_passes(family, device, monkeypatch):
    monkeypatch.setattr(teacher_forcing, "_CHUNK", 7)
    before, after = tiny(family, device), tiny(family, device, seed=1)
    ids = torch.tensor([before[1](UNSEEN).input_ids], device=device)
    p, q = (model(ids).logits[0].detach().cpu().double().log_softmax(-1) for model, _ in (before, after))
    result = diff(before, after, UNSEEN)
    track, change = result[0], q.exp() - p.exp()
    expected = torch.nn.functional.kl_div(p, q, log_target=True, reduction="none").sum(-1)
    np.testing.assert_allclose(track.divergence, expected, atol=1e-4)
    np.testing.assert_allclose(track.shift, (q - p)[range(len(p) - 1), ids[0, 1:].cpu()], atol=1e-4)
    np.testing.assert_allclose(track.chances[:, 3] - track.chances[:, 2], change.min(-1).values, atol=1e-4)
    assert track.promoted == tuple(token_strings(unmask.wrap(before), change.argmax(-1)))
    assert result.promoted[0] == (
        *token_strings(unmask.wrap(before), [change.mean(0).argmax()]),
        pytest.approx(float(change.mean(0).max()), 1e-3),
    )
    assert "".join(track.tokens) == UNSEEN


def test_a_model_against_itself_is_zero():
    pair = tiny("GPT2", window=32)
    pair[0].train()
    result = diff(pair, pair, [UNSEEN * 2, "a", [{"role": "user", "content": "Hi"}]])
    assert (result.divergence, result.flipped, result.promoted, result.demoted) == (0, 0, (), ())
    assert "".join(result[0].tokens) == UNSEEN * 2
    assert "predict the same" in result.summary() and "in place" in result.summary()
    assert pair[0].training


def test_a_model_that_holds_the_other_is_refused():
    base, tokenizer = tiny()
    with pytest.raises(unmask.ModelError, match="one model"):
        diff((base, tokenizer), (copy(base), tokenizer), "The cat sat")


def test_a_prefix_starts_at_a_whole_character():
    model, tokenizer = tiny()
    text = "Who sat 😀 John gave Mary a bottle of milk"
    ids = tokenizer(text).input_ids
    start = len(tokenizer("Who sat 😀").input_ids)

    def recite(_, arguments, keywords, output):
        """From the emoji's last byte on, it knows the text."""
        output.logits = output.logits * 0
        for place, token in enumerate(keywords["input_ids"][0].tolist()):
            if token in ids[start - 1 : -1]:
                output.logits[0, place, ids[ids.index(token, start - 1) + 1]] = 1

    model.register_forward_hook(recite, with_kwargs=True)
    recall = memorized((model, tokenizer), text, min_tokens=3)[0]
    assert (recall.prefix, recall.prefix_tokens) == ("😀", 4)


def test_diff_shows_what_was_trained(trained, device, tmp_path):
    result = diff(tiny(device=device), trained, [PLANTED, "<script>"])
    assert result[0].promoted[2:-1] == result[0].tokens[2:]
    assert "<script>" not in result.to_html().partition("<body")[2].partition("Good to know")[0]
    assert unmask.load(result.save(tmp_path / "a.json")).to_frame().equals(result.to_frame())
    assert result.save(tmp_path / "a.svg").stat().st_size


def test_other_tokenizers_are_refused():
    larger, unstarted = tiny(), tiny()
    larger[1].add_tokens(["zebra"])
    unstarted[1].backend_tokenizer.post_processor = None
    for other, why in ((larger, "zebra"), (unstarted, "cut text 0")):
        with pytest.raises(unmask.ModelError, match=f"tokenizers .* differ.*{why}"):
            diff(tiny(), other, UNSEEN)


@pytest.mark.parametrize(
    ("texts", "message"), [([], "no texts"), (["a", " "], "Text 1"), ([None], "Text 0"), (3, "int")]
)
def test_bad_texts(texts, message):
    pair = tiny()
    for call in (lambda: memorized(pair, texts), lambda: diff(pair, pair, texts)):
        with pytest.raises(unmask.InputError, match=message):
            call()


def test_commands(trained, tmp_path, capfd):
    folder, table, lines = (str(tmp_path / name) for name in ("model", "texts.csv", "texts.txt"))
    for part in trained:
        part.save_pretrained(folder)
    (tmp_path / "texts.csv").write_text(f'id,text\n1,"{PLANTED}"\n2,{UNSEEN}\n')
    (tmp_path / "texts.txt").write_bytes(f"\ufeff{PLANTED}\r\n\r\n{UNSEEN}\r\n".encode())
    assert main(["llm", "memorized", folder, table, lines, "--lines", "--json"]) == 0
    assert [recall["verdict"] for recall in json.loads(capfd.readouterr().out)["recalls"]] == ["whole", "no"] * 2
    (tmp_path / "texts.txt").write_text(f"{PLANTED}\n" * 2)
    assert main(["llm", "memorized", folder, table, "--column", "text", "--corpus", lines, "--json"]) == 0
    assert [recall["occurrences"] for recall in json.loads(capfd.readouterr().out)["recalls"]] == [2, 0]
    assert main(["llm", "diff", folder, folder, "--text", UNSEEN]) == 0
    assert "predict the same" in capfd.readouterr().out
