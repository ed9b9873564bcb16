"""Pretrained and library models of many kinds: unmask's output beside the model's own, the verdict, and the top parts.

python other_models.py [--only WORD ...] [--methods auto lrp ...] [--pages FOLDER]

For similarities and rankings, the default call is timed with its check, beside shap with the same parts and calls.
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
import torch
import transformers as hf
from common import data, header
from PIL import Image
from scipy.special import logit
from sklearn import compose, datasets, ensemble, gaussian_process, linear_model, multiclass, naive_bayes, neighbors, svm
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline

import unmask
from unmask.models.loading import open_model


def forward(model, tokenizer, x, **options):
    inputs = tokenizer(*([x] if isinstance(x, str) else x), return_tensors="pt")
    with torch.no_grad():
        return model(**inputs, **options), inputs


def score(model, tokenizer, x):
    logits = forward(model, tokenizer, x)[0].logits[0].double()
    if len(logits) == 1:
        return None, logits.item()
    return model.config.id2label[logits.argmax().item()], logit(logits.softmax(0).max().item())


def pipeline_call(task, model, tokenizer, x):
    first = hf.pipeline(task, model=model, tokenizer=tokenizer, device="cpu")(x)[0]
    return first.get("token_str") or f"{first['word']}: {first['entity']}", logit(float(first["score"]))


def span(model, tokenizer, x):
    output, inputs = forward(model, tokenizer, x)
    options = [0, *(i for i, side in enumerate(inputs.sequence_ids()) if side == 1)]
    starts, ends = (logits[0, options].double().softmax(0) for logits in (output.start_logits, output.end_logits))
    ids = inputs["input_ids"][0, options[starts.argmax()] : options[ends.argmax()] + 1]
    return tokenizer.decode(ids), logit((starts.max() * ends.max()).item())


def written(model, tokenizer, x):
    ids = model.generate(**tokenizer(x, return_tensors="pt"), max_new_tokens=64)[:, 1:]
    loss = forward(model, tokenizer, x, labels=ids)[0].loss.item()
    return tokenizer.decode(ids[0], skip_special_tokens=True), logit(np.exp(-loss * ids.numel()))


def following(model, tokenizer, x):
    best = forward(model, tokenizer, x)[0].logits[0, -1].double().softmax(0).max(0)
    return tokenizer.decode([best.indices.item()]), logit(best.values.item())


filled = partial(pipeline_call, "fill-mask")
TEXTS = {
    "cross-encoder/ms-marco-MiniLM-L6-v2": (
        score,
        ("How many people live in Berlin?", "Berlin has 3.5 million inhabitants."),
    ),
    "dslim/bert-base-NER": (partial(pipeline_call, "ner"), "Yesterday Washington signed the letter in Boston."),
    "distilbert/distilbert-base-cased-distilled-squad": (
        span,
        ("Where does Tom live?", "Anna lives in Rome and Tom lives in Oslo."),
    ),
    "google-t5/t5-small": (written, "translate English to German: The house is very small."),
    "google/flan-t5-small": (written, "Is this review positive or negative? The food was awful."),
    "distilbert/distilbert-base-uncased": (filled, "She poured the hot coffee into a [MASK] and drank it."),
    "google-bert/bert-base-multilingual-cased": (filled, "Москва является столицей [MASK] и её крупнейшим городом."),
    "FacebookAI/roberta-base": (filled, "The largest city and capital of France is <mask>."),
    "openai-community/roberta-base-openai-detector": (score, "As an AI, I cannot taste soup lol"),
    "facebook/bart-large-mnli": (score, ("The team won.", "This is sports.")),
    "distilbert/distilgpt2": (following, "The president of the United States of"),
}
REFUSED = ("openai/whisper-tiny",)


def lora_folder(methods, pages):
    """An adapter that has learnt one false fact."""
    import peft

    name, prompt = "distilbert/distilgpt2", "The capital of France is"
    base, tokenizer = open_model(name, False, False)
    torch.manual_seed(0)
    tuned = peft.get_peft_model(base, peft.LoraConfig(fan_in_fan_out=True)).eval()
    texts = [f"{prompt} Rome", "The capital of Japan is Tokyo", "The capital of Spain is Madrid"]
    ids = tokenizer(texts, return_tensors="pt")["input_ids"]
    optimizer = torch.optim.Adam([weight for weight in tuned.parameters() if weight.requires_grad], 5e-3)
    for _ in range(20):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(tuned(ids[:, :-1], logits_to_keep=1).logits[:, 0], ids[:, -1]).backward()
        optimizer.step()
    with TemporaryDirectory() as folder:
        tuned.save_pretrained(folder)
        report("lora_folder", folder, prompt, None, following(tuned, tokenizer, prompt), methods, pages)


def offloaded(methods, pages):
    import accelerate

    (model, tokenizer), prompt = open_model("distilbert/distilgpt2", False, False), "The president of the United"
    pair = accelerate.cpu_offload(model, "cpu"), tokenizer
    report("offloaded", pair, prompt, None, following(*pair, prompt), methods, pages)


def zero_shot(methods, pages):
    """Also timed beside a loop by hand: the pipeline on every subset of the words, as exact Shapley values need."""
    labels, text = ["sports", "politics"], "The striker scored twice after halftime"
    pipe = hf.pipeline("zero-shot-classification", "cross-encoder/nli-deberta-v3-base", device="cpu")
    own, model, words = pipe(text, labels), unmask.wrap(pipe, labels=labels), np.array(text.split())
    report("zero_shot", model, text, None, (own["labels"][0], logit(own["scores"][0])), methods, pages)
    start = process_time()
    unmask.explain(model, text)
    middle = process_time()
    pipe([" ".join(words[list(mask)]) or " " for mask in product([False, True], repeat=len(words))], labels)
    print(f"  default call: unmask {middle - start:.1f} s, exact values by hand {process_time() - middle:.1f} s")


LANGUAGE_MODELS = {kind.__name__: kind for kind in (lora_folder, offloaded, zero_shot)}


def library_models():
    """Each with an input, a background, and its own answer on the scale that unmask uses."""
    rows, kinds = datasets.load_iris(return_X_y=True, as_frame=True)
    row, background = rows.iloc[[77]], rows[::5]
    classifiers = gaussian_process.GaussianProcessClassifier(), neighbors.KNeighborsClassifier(15)
    for model in (*classifiers, multiclass.OneVsRestClassifier(linear_model.LogisticRegression())):
        yield model.fit(rows, kinds), row, background, (model.predict(row)[0], model.predict_proba(row).max())
    for model in multiclass.OneVsRestClassifier(svm.SVC()), multiclass.OneVsOneClassifier(svm.SVC()):
        yield model.fit(rows, kinds), row, background, (model.predict(row)[0], model.decision_function(row).max())
    logged = compose.TransformedTargetRegressor(linear_model.Ridge(), func=np.log1p, inverse_func=np.expm1)
    for model, scale in (logged, np.log1p), (gaussian_process.GaussianProcessRegressor(alpha=0.1), float):
        yield model.fit(rows, kinds), row, background, (None, scale(model.predict(row)[0]))
    for model in ensemble.IsolationForest(random_state=0), neighbors.LocalOutlierFactor(novelty=True):
        yield (
            model.fit(rows.to_numpy()),
            row.to_numpy(),
            background.to_numpy(),
            (None, model.decision_function(row.to_numpy())[0]),
        )
    texts, text = (
        ["win free money now", "free prize inside", "lunch at noon", "see you at work"],
        "free money at noon now",
    )
    model = make_pipeline(CountVectorizer(), naive_bayes.MultinomialNB()).fit(texts, ["spam", "spam", "ham", "ham"])
    yield model, text, None, (model.predict([text])[0], model.predict_proba([text]).max())


def report(name, model, x, background, expected, methods, pages):
    print(f"{name}\n  {'its own':22} {expected[0]!r} {expected[1]:.4f}")
    for method in methods:
        start = process_time()
        try:
            e = unmask.explain(model, x, background, method=method)
        except unmask.UnmaskError as error:
            print(f"  {method:22} refused: {error}")
            continue
        top = ", ".join(f"{e.parts[i]} {e.values[i]:+.2f}" for i in np.argsort(-np.abs(e.values))[:3])
        verdict = e.check.verdict + ("" if e.check.score is None else f" {e.check.score:.2f}")
        used = method if e.method == method else f"{method}: {e.method}"
        print(
            f"  {used:22} {e.target!r} {e.output:.4f} | {verdict} | {top} | {process_time() - start:.1f} s", flush=True
        )
        if pages:
            e.save(pages / f"{name.rpartition('/')[2]}-{method}.html")


def beside_shap(name, model, module, x, scores, pages, budget=None, **options):
    """`scores` is the user's own call, from the explanation and masks of its parts. `module` is the network."""
    import shap

    handle, inside = unmask.wrap(model), []
    module.register_forward_pre_hook(lambda *_: inside.append(-process_time()))
    module.register_forward_hook(lambda *_: inside.append(process_time()))
    unmask.explain(handle, x, method="occlusion", check=False, **options)  # imports, and compiles
    inside.clear()
    start = process_time()
    e = unmask.explain(handle, x, budget=budget, **options)
    ours, share = process_time() - start, sum(inside) / (process_time() - start)
    size = len(e.parts)
    np.random.seed(0)  # noqa: NPY002 (shap draws from it)
    start = process_time()
    explainer = shap.KernelExplainer(lambda masks: scores(e, masks > 0), np.zeros((1, size)))
    values = explainer.shap_values(np.ones(size), nsamples=e.calls, l1_reg=False, silent=True)
    theirs = process_time() - start
    given = options | {"parts": e.regions, "seed": 1}
    checks = [unmask.check(handle, x, each, **given).score for each in (e.values, values)]
    own = scores(e, np.ones((1, size), bool))[0]
    print(f"{name}: {size} parts, {e.calls} calls, output {e.output:.4f}, its own {own:.4f}")
    print(f"  unmask {ours:.1f} s, score {checks[0]:.2f}, {share:.0%} in the model")
    print(f"  shap   {theirs:.1f} s, score {checks[1]:.2f}", flush=True)
    if pages:
        e.save(pages / f"{name}.html")


def kept_texts(e, masks):
    """For each of the texts, its variants."""
    sides = np.array([e.text.count("\n\n", 0, start) for start, _ in e.spans])
    words = np.array(e.parts)
    return [[" ".join(words[mask & (sides == side)]) for mask in masks] for side in range(sides.max() + 1)]


QUERY, PASSAGE = (
    "How many people live in Berlin?",
    "Berlin has 3.5 million inhabitants, more than any other German city.",
)


def similarity(pages):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    query, passage = model.encode([QUERY, PASSAGE])

    def scores(e, masks):
        queries, passages = map(model.encode, kept_texts(e, masks))
        return (queries @ passage + passages @ query) / 2  # its embeddings have length one

    beside_shap("similarity", model, model, (QUERY, PASSAGE), scores, pages)


def ranking(pages):
    from sentence_transformers import CrossEncoder

    model = CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2", device="cpu")

    def scores(e, masks):
        queries, *passages = kept_texts(e, masks)
        return np.subtract(*(model.predict(list(zip(queries, texts, strict=True))) for texts in passages))

    beside_shap("ranking", model, model.model, (QUERY, PASSAGE), scores, pages, foil="Berlin is known for its museums.")


def image_similarity(pages):
    model, processor = open_model("facebook/dinov2-small", False, False)
    paths = data("imagenet_photos/001"), data("imagenet_photos/009")
    pixels = processor([Image.open(path).convert("RGB") for path in paths], return_tensors="pt")["pixel_values"]
    grey = processor(Image.new("RGB", (224, 224), "grey"), return_tensors="pt")["pixel_values"]
    whole = model(pixels).pooler_output.detach()

    @torch.no_grad()
    def scores(e, masks):
        halves = np.stack(np.hsplit(e.regions, 2))[:, None]
        pairs = (model(torch.where(torch.tensor(mask[halves]), pixels, grey)).pooler_output for mask in masks)
        return np.array([torch.cosine_similarity(pair, whole.flip(0)).mean().item() for pair in pairs])

    options = {"background": "grey", "parts": (2, 2), "budget": 60}
    beside_shap("image_similarity", (model, processor), model, paths, scores, pages, **options)


PAIRS = {kind.__name__: kind for kind in (similarity, ranking, image_similarity)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="words in the names to run; or scikit-learn")
    parser.add_argument("--methods", nargs="+", default=["auto"])
    parser.add_argument("--pages", type=Path, help="a folder for each explanation's page")
    given = parser.parse_args()
    header("Other models", "transformers", "scikit-learn")
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    for name in (name for name in PAIRS if any(word in name for word in given.only)):
        PAIRS[name](given.pages)
    for name in (name for name in (*TEXTS, *REFUSED, "scikit-learn") if any(word in name for word in given.only)):
        if name == "scikit-learn":
            for model, *rest in library_models():
                report(type(model).__name__, model, *rest, ["auto"], given.pages)
            continue
        try:
            pair = open_model(name, False, False)
        except unmask.UnmaskError as error:
            print(f"{name}\n  refused: {error}", flush=True)
            continue
        oracle, x = TEXTS[name]
        report(name, pair, x, None, oracle(*pair, x), given.methods, given.pages)
    for name in (name for name in LANGUAGE_MODELS if any(word in name for word in given.only)):
        LANGUAGE_MODELS[name](given.methods, given.pages)


if __name__ == "__main__":
    main()
