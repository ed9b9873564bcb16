"""Similarities and rankings, against the calls that sentence-transformers' and transformers' users make."""

import json
from functools import cache

import numpy as np
import pytest
from models.oracles import shapley
from models.test_text_tasks import WORDS, build
from PIL import Image
from typer.testing import CliRunner

import unmask
from unmask.cli.main import app

torch = pytest.importorskip("torch")
hf = pytest.importorskip("transformers")
st = pytest.importorskip("sentence_transformers")
modules = pytest.importorskip("sentence_transformers.sentence_transformer.modules")

QUERY, PASSAGE, FOIL = "who sat", "the unseen cat", "ann met"
PROMPTS = {"query": "ann ", "document": "bob met "}
SETTINGS = {
    "mean": ({}, {}),
    "first token, dot product": ({"pooling_mode": "cls"}, {"similarity_fn_name": "dot"}),
    "prompts": ({}, {"prompts": PROMPTS}),
    "prompts left out of the mean": ({"include_prompt": False}, {"prompts": PROMPTS, "truncate_dim": 5}),
    "default prompt": ({}, {"prompts": {"task": "bob "}, "default_prompt_name": "task"}),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A tiny BERT that gives a pair one score."""
    path, tokenizer = tmp_path_factory.mktemp("tiny"), build("pair")[1]
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    config = hf.BertConfig(vocab_size=len(WORDS), max_position_embeddings=16, initializer_range=0.5, **sizes)
    config.num_labels = 1
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        hf.BertForSequenceClassification(config).save_pretrained(path)
    tokenizer.save_pretrained(path)
    return str(path)


def bi_encoder(folder, setting="mean"):
    pooling, options = SETTINGS[setting]
    layers = [modules.Transformer(folder), modules.Pooling(8, **pooling)]
    return st.SentenceTransformer(modules=layers, device="cpu", **options)


def own_scores(model, query, passages):
    if isinstance(model, st.CrossEncoder):
        activation = torch.nn.Identity() if isinstance(model.activation_fn, torch.nn.Sigmoid) else model.activation_fn
        return model.predict([([query, text]) for text in passages], activation_fn=activation)
    if model.default_prompt_name:
        return model.similarity(model.encode([query]), model.encode(passages))[0].numpy()
    return model.similarity(model.encode_query([query]), model.encode_document(passages))[0].numpy()


def payoffs_of(model, texts):
    """For masks of all the texts' words: the score of the first with the second, less that with any third."""
    words = [text.split() for text in texts]

    @cache
    def lead(query, passages):
        first, *foil = own_scores(model, query, list(passages))
        return first - sum(foil)

    def payoff(mask):
        kept = iter(mask)
        query, *passages = (" ".join([word for word in own if next(kept)]) for own in words)
        if isinstance(model, st.CrossEncoder):
            return lead(query, tuple(passages))
        return (lead(query, tuple(texts[1:])) + lead(texts[0], tuple(passages))) / 2

    return lambda masks: [payoff(mask) for mask in masks]


def assert_own_values(e, model, texts):
    payoffs = payoffs_of(model, texts)
    assert [e.text[start:end] for start, end in e.spans] == list(e.parts) == " ".join(texts).split()
    assert e.output == pytest.approx(payoffs(np.ones((1, len(e.parts)), bool))[0], abs=1e-4)
    np.testing.assert_allclose(e.values, shapley(payoffs, len(e.parts)), atol=1e-4)
    assert np.abs(e.values).max() > 0.01


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_similarity_is_that_of_the_models_own_pooling_and_prompts(folder, setting):
    model = bi_encoder(folder, setting)
    e = unmask.explain(model.train(), (QUERY, PASSAGE), check=False)
    assert model.training and model.tokenizer.backend_tokenizer.truncation is None
    assert e.quantity.kind == "similarity"
    assert_own_values(e, model, [QUERY, PASSAGE])


@pytest.mark.parametrize("kind", ["bi", "cross"])
def test_why_this_passage_above_that_one(folder, kind):
    model = bi_encoder(folder, "prompts") if kind == "bi" else st.CrossEncoder(folder, device="cpu")
    e = unmask.explain(model, (QUERY, PASSAGE), foil=FOIL)
    assert_own_values(e, model, [QUERY, PASSAGE, FOIL])
    assert "lead over the foil" in e.to_html()
    assert unmask.check(model, (QUERY, PASSAGE), e).verdict == e.check.verdict

    integrated = unmask.explain(model, (QUERY, PASSAGE), foil=FOIL, method="integrated_gradients", check=False)
    query, passages = "[MASK] " * 2, ["[MASK] " * 4, "[MASK] " * 2]
    blanked = [(query, passages)] if kind == "cross" else [(query, [PASSAGE, FOIL]), (QUERY, passages)]
    blank = np.mean([own_scores(model, *texts) @ [1, -1] for texts in blanked])
    assert integrated.values.sum() == pytest.approx(e.output - blank, abs=0.02)
    assert unmask.explain(model, (QUERY, PASSAGE), foil=FOIL, method="lrp", check=False).values.all()
    many = unmask.explain_many(model, [(QUERY, PASSAGE), ("who", "bob")], foil=FOIL, check=False)
    assert many[0].values == pytest.approx(e.values, abs=1e-5)


@pytest.mark.parametrize("sigmoid", [True, False])
def test_a_cross_encoder_keeps_its_activation_and_its_window(folder, sigmoid):
    model = st.CrossEncoder(folder, max_length=8, activation_fn=None if sigmoid else torch.nn.Identity(), device="cpu")
    pair = (QUERY, "the cat met ann bob")
    e = unmask.explain(model, pair, scale="probability" if sigmoid else "auto", check=False)
    assert e.output == pytest.approx(model.predict(pair), abs=1e-5)
    assert e.text[slice(*e.unseen)].split() == ["ann", "bob"]


@pytest.mark.parametrize("foil", [None, FOIL])
@pytest.mark.parametrize("options", [SETTINGS["default prompt"][1], {"activation_fn": torch.nn.Tanh()}])
def test_a_cross_encoders_default_prompt_and_other_activations(folder, options, foil):
    model = st.CrossEncoder(folder, device="cpu", **{"activation_fn": torch.nn.Identity()} | options)
    e = unmask.explain(model, (QUERY, PASSAGE), foil=foil, check=False)
    assert_own_values(e, model, [QUERY, PASSAGE, *filter(None, [foil])])
    integrated = unmask.explain(model, (QUERY, PASSAGE), foil=foil, method="integrated_gradients", check=False)
    blank = own_scores(model, "[MASK] " * 2, ["[MASK] " * 4, "[MASK] " * 2]) @ [1, -bool(foil)]
    assert integrated.values.sum() == pytest.approx(e.output - blank, abs=0.02)


def test_a_long_passage_is_cut_as_the_model_cuts_it(folder):
    model, passage = bi_encoder(folder, "prompts"), "the cat met ann bob"
    model.max_seq_length = 7
    e = unmask.explain(model, (QUERY, passage), check=False)
    assert e.output == pytest.approx(own_scores(model, QUERY, [passage])[0], abs=1e-5)
    assert e.text[slice(*e.unseen)].split() == ["ann", "bob"]


def test_a_saved_model_on_the_command_line_and_its_foreign_code(folder, tmp_path):
    (model := bi_encoder(folder, "prompts")).save(str(tmp_path), create_model_card=False)
    arguments = ["explain", str(tmp_path), "--question", QUERY, "--text", PASSAGE, "--foil", FOIL, "--json"]
    printed = json.loads(CliRunner().invoke(app, arguments).stdout)
    assert printed["output"] == pytest.approx(own_scores(model, QUERY, [PASSAGE, FOIL]) @ [1, -1], abs=1e-5)
    listed = tmp_path / "modules.json"
    listed.write_text(listed.read_text().replace('"type": "sentence_transformers.', '"type": "theirs.'))
    with pytest.raises(unmask.ModelError, match="trust-remote-code"):
        unmask.wrap(tmp_path)


def test_what_cannot_be_followed_is_refused(folder):
    with pytest.raises(unmask.InputError, match="Pass the pair"):
        unmask.explain(bi_encoder(folder), QUERY)
    with pytest.raises(unmask.InputError, match="another passage"):
        unmask.explain(bi_encoder(folder), (QUERY, PASSAGE), foil=" ")

    class Rescaled(st.CrossEncoder):
        def predict(self, *pairs, **options):
            return super().predict(*pairs, **options) / 2

    for foil in (None, FOIL):
        with pytest.raises(unmask.ModelError, match="Called directly"):
            unmask.explain(Rescaled(folder), (QUERY, PASSAGE), foil=foil)


def test_any_function_of_texts_and_the_word_that_they_share():
    def counts(texts):
        return np.array([[text.split().count(word) for word in ("cat", "sat", "ann")] for text in texts])

    e = unmask.explain(unmask.wrap(counts, output="embedding"), ("who cat", "the cat"))
    assert (e.output, e.check.verdict) == (1, "faithful")
    assert e.values == pytest.approx([0, 0.5, 0, 0.5])


@pytest.mark.parametrize("foil", [None, "ann met the dog"])
@pytest.mark.parametrize("kind", ["TfidfVectorizer", "CountVectorizer", "HashingVectorizer"])
def test_sparse_embeddings(kind, foil):
    from sklearn.feature_extraction import text
    from sklearn.metrics.pairwise import cosine_similarity

    texts = ["who sat cat", "the cat sat sat", *filter(None, [foil])]
    embed = getattr(text, kind)().fit(texts).transform
    e = unmask.explain(unmask.wrap(embed, output="embedding"), tuple(texts[:2]), foil=foil)
    own = cosine_similarity(embed(texts))[0]
    assert e.output == pytest.approx(own[1] - own[2:].sum())
    used = embed(texts).sum(axis=0).nonzero()[1]
    dense = unmask.wrap(lambda batch: embed(batch)[:, used].toarray(), output="embedding")
    assert e.values == pytest.approx(unmask.explain(dense, tuple(texts[:2]), foil=foil).values, abs=1e-6)


def test_two_emptied_inputs_are_no_match():
    def with_start_token(texts):
        return np.array([[0.1, "cat" in text, "ann" in text] for text in texts])

    e = unmask.explain(unmask.wrap(with_start_token, output="embedding"), ("the cat", "cat"), check=False)
    assert e.base == pytest.approx(0.1, abs=0.01) and e.values == pytest.approx([0, 0.45, 0.45], abs=0.01)


def picture(size, red_corner=None):
    pixels = np.zeros((size[1], size[0], 3), np.uint8)
    if red_corner:
        pixels[red_corner][..., 0] = 255
    return Image.fromarray(pixels)


def test_the_red_patch_in_each_of_two_images_of_unlike_sizes():
    def colours(images):
        return np.array([np.asarray(image).max(axis=(0, 1)) for image in images])

    model = unmask.wrap(colours, output="embedding")
    pair = picture((16, 16), np.s_[:8, :8]), picture((40, 24), np.s_[12:, 20:])
    e = unmask.explain(model, pair, "black", parts=(2, 2))
    assert e.values == pytest.approx([0.5, 0, 0, 0, 0, 0, 0, 0.5])
    assert e.parts[7] == "the red patch at the bottom right of the second image (8)"
    assert e.picture.shape == (24, 64, 3)
    assert unmask.check(model, pair, e, "black").verdict == "faithful"
    many = unmask.explain_many(model, [pair, pair[::-1]], "black", parts=(2, 2))
    assert many[1].values == pytest.approx([0, 0, 0, 0.5, 0.5, 0, 0, 0]) and many.to_html()


def test_a_vision_model_without_a_head_on_the_command_line(tmp_path):
    config = hf.Dinov2Config(hidden_size=8, num_hidden_layers=1, num_attention_heads=2, image_size=16, patch_size=8)
    config.initializer_range = 0.5
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model = hf.Dinov2Model(config).eval()
    processor = hf.ViTImageProcessor(size={"height": 16, "width": 16})
    for piece in (model, processor):
        piece.save_pretrained(tmp_path)
    images = [Image.fromarray(pixels) for pixels in np.random.default_rng(0).integers(0, 255, (3, 20, 20, 3), np.uint8)]
    paths = [str(tmp_path / f"{i}.png") for i in range(3)]
    for image, path in zip(images, paths, strict=True):
        image.save(path)
    with torch.no_grad():
        embeddings = model(**processor(images, return_tensors="pt")).pooler_output
    own = torch.cosine_similarity(embeddings[:1], embeddings[1:]).numpy()
    assert unmask.explain((model, processor), images[:2], parts=(2, 2)).output == pytest.approx(own[0], abs=1e-5)
    arguments = ["explain", str(tmp_path), paths[0], "--pair", paths[1], "--foil", paths[2], "--regions", "1x2"]
    printed = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    assert (printed["output"], len(printed["parts"])) == (pytest.approx(own[0] - own[1], abs=1e-5), 6)
