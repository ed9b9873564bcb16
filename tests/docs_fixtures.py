"""Small models and data for the names that the manual's samples assume."""

from collections import OrderedDict
from functools import cache
from pathlib import Path

import graph_zoo
import numpy as np
import pandas as pd
import tiny_language_models
import torch
import transformers as hf
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from torch import nn

import unmask
from unmask.demo.gallery import pictures, programs, texts
from unmask.demo.gallery.training import seeded

SOURCE = programs.function("strcpy(line, {name})", "visitor", 24)
PHOTO = pictures.scene(1, np.random.default_rng(0))


def write_files(folder):
    """The files that samples read. A folder with a hub model's name is loaded in that model's place."""
    PHOTO.save(folder / "photo.jpg")
    (folder / "copy.c").write_text(SOURCE)
    reader = tiny_language_models.tokenizer(chat=False)
    reader.pad_token = reader.eos_token
    sizes = {"vocab_size": len(reader), "dim": 16, "hidden_dim": 16, "n_layers": 1, "n_heads": 2, "pad_token_id": 1}
    words = hf.DistilBertConfig(**sizes, id2label={0: "NEGATIVE", 1: "POSITIVE"}, initializer_range=0.3)
    sizes = {"embedding_size": 4, "hidden_sizes": [8], "depths": [1], "layer_type": "basic"}
    pixels = hf.ResNetConfig(**sizes, id2label=dict(enumerate(["flamingo", "boat", "tree"])))
    with seeded():
        sentiment = hf.DistilBertForSequenceClassification(words), reader
        resnet = hf.ResNetForImageClassification(pixels), hf.ConvNextImageProcessor(size={"shortest_edge": 32})
    hub = {
        "openai-community/gpt2": tiny_language_models.tiny("GPT2", chat=False),
        "HuggingFaceTB/SmolLM2-135M-Instruct": tiny_language_models.tiny(),
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english": sentiment,
        "microsoft/resnet-50": resnet,
        "microsoft/resnet-18": resnet,
    }
    for name, pair in (hub | text_tasks()).items():
        for component in pair:
            component.save_pretrained(folder / name)
    layers = [modules.Transformer(str(folder / "cross-encoder/ms-marco-MiniLM-L6-v2")), modules.Pooling(8)]
    embedder = SentenceTransformer(modules=layers, device="cpu")
    embedder.save(str(folder / "sentence-transformers/all-MiniLM-L6-v2"), create_model_card=False)


def text_tasks():
    """Pairs for the other tasks on texts, with a tokenizer of whole words."""
    special = {f"{role}_token": f"[{role.upper()}]" for role in ("pad", "unk", "cls", "sep", "mask")}
    known = "Berlin Washington signed the letter Where is Tom in Oslo She drank a cup glass of tea food was awful . ?"
    vocabulary = {word: number for number, word in enumerate([*special.values(), *known.split()])}
    inner = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    inner.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    inner.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    reader = hf.PreTrainedTokenizerFast(tokenizer_object=inner, **special)
    sizes = {"vocab_size": len(reader), "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}

    def bert(head, **more):
        config = hf.BertConfig(**sizes, **more, intermediate_size=8, initializer_range=0.3)
        return getattr(hf, f"BertFor{head}")(config), reader

    writer = hf.T5Config(**sizes, d_kv=8, d_ff=8, num_decoder_layers=1, decoder_start_token_id=0, eos_token_id=3)
    with seeded():
        t5 = hf.T5ForConditionalGeneration(writer)
        t5.shared.weight.data[: len(special)] = 0  # so that it writes words
        return {
            "cross-encoder/ms-marco-MiniLM-L6-v2": bert("SequenceClassification", num_labels=1),
            "dslim/bert-base-NER": bert("TokenClassification", id2label={0: "O", 1: "B-PER"}),
            "distilbert/distilbert-base-cased-distilled-squad": bert("QuestionAnswering"),
            "distilbert/distilbert-base-uncased": bert("MaskedLM"),
            "google/flan-t5-small": (t5, reader),
            "judge": bert("SequenceClassification", id2label={0: "entailment", 1: "neutral"}),
        }


def names(page):
    """Those of a table, unless the page is about something else."""
    page_names = globals().get(f"_{Path(page).stem.replace('-', '_')}", dict)
    return {"unmask": unmask, "Path": Path, "np": np, "pandas": pd, "pd": pd} | _table() | page_names()


def _dense(inputs, outputs):
    with seeded():
        return nn.Sequential(nn.Flatten(), nn.Linear(inputs, 8), nn.ReLU(), nn.Linear(8, outputs)).eval()


@cache
def _table():
    rng = np.random.default_rng(0)
    ranges = {"age": (18, 70), "sex": (0, 2), "term": (12, 60), "income": (20, 90), "debts": (0, 5)}
    rows = pd.DataFrame({name: rng.integers(*ends, 160) for name, ends in ranges.items()})
    merit = rows["income"] - rows["term"] - 9 * rows["debts"] + rows["age"] / 4 + rng.normal(0, 4, len(rows))
    answers = np.where(merit > 10, "approved", "declined")
    (train, test), (labels, truth) = (rows[:120], rows[120:]), np.split(answers, [120])
    model = GradientBoostingClassifier(n_estimators=20, random_state=0).fit(train, labels)
    return {
        **{"model": model, "train": train, "test": test, "labels": labels},
        **{"X_train": train, "y_train": labels, "X_test": test, "y_test": truth},
        "row": test[model.predict(test) == "declined"].iloc[0],
        "shap_values": np.arange(5.0),
        "net": _dense(5, 2),
        "x": torch.linspace(0, 1, 5),
    }


def _code():
    sources = [SOURCE, programs.function("puts({name})", "user", 8)]
    network = graph_zoo.Net()
    network.convs[0] = graph_zoo.gnn.GCNConv(128, 8)
    return {"network": network, "sources": sources, "vocabulary": {}}


def _counterfactuals():
    return {"classifier": texts.train(["The acting was great.", "The acting was dull."], ["good", "bad"])}


def _graphs():
    data = graph_zoo.graph()
    small = [graph_zoo.graph(), graph_zoo.graph(graph_zoo.PAIRS[1:])]
    theirs = graph_zoo.Data(edge_index=data.edge_index, edge_mask=torch.linspace(0, 1, data.num_edges))
    many = {"dataset": small, "graphs": small, "labels": [0, 1]}
    return many | {"model": graph_zoo.seeded(graph_zoo.Net), "data": data, "pyg_explanation": theirs}


def _images():
    with seeded():
        body = nn.Sequential(nn.Conv2d(3, 4, 4, 4), nn.ReLU(), nn.Conv2d(4, 18, 3))
        head = nn.Sequential(nn.AdaptiveAvgPool2d(1), _dense(18, 208))
    module, heat = nn.Sequential(OrderedDict(layer3=body, head=head)), np.asarray(PHOTO)[..., 0] / 255
    pair = {"module": module, "preprocess": pictures.preprocess}
    return pair | {"attributions": heat, "digits": _dense(28 * 28, 10)}


def _influence():
    table = _table()
    X, y = torch.tensor(table["train"].to_numpy() / 50).float(), torch.tensor(table["labels"] == "approved").long()

    def fit(rows, answers):
        linear, net = LogisticRegression().fit(rows, answers), nn.Linear(5, 1)
        net.load_state_dict({"weight": torch.tensor(linear.coef_), "bias": torch.tensor(linear.intercept_)})
        return net

    return {"net": fit(X, y), "train": (X, y), "test": (X[:2], y[:2]), "fit": fit, "X": X, "y": y}


def _llm_trust():
    base, tuned = (tiny_language_models.tiny(seed=seed) for seed in (0, 1))
    return {"base": base, "tuned": tuned}


def _migrating():
    return {"baseline": torch.zeros(5), "attributions": torch.linspace(-1, 1, 5)}
