"""The jobs of public_calls.py. Each maps a size to a call, and to the arguments of the command that does the same."""

import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import NamedTuple
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import joblib
import numpy as np
import pandas as pd
import torch
from PIL import Image
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from torch import nn

import unmask
from unmask import glassbox, llm
from unmask.workbench.api import Workbench

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from tiny_language_models import tiny

FOLDER = TemporaryDirectory()
#: The fitted estimators, whose calls count as the model's time.
MODELS = []


class Job(NamedTuple):
    size: int
    #: What grows, or None if nothing does.
    unit: str | None
    prepare: Callable
    command: str | None = None


class File(NamedTuple):
    """An argument of a command: something to save, or with no content a path to write to."""

    content: object = None
    suffix: str = ""


PAGE = "-o", File(suffix=".html")


def command_line(arguments):
    folder, words = Path(mkdtemp(dir=FOLDER.name)), []
    for argument in arguments:
        if not isinstance(argument, File):
            words += argument.split()
            continue
        content, path = argument.content, folder / f"{len(words)}{argument.suffix}"
        words.append(str(path))
        match argument.suffix:
            case ".csv":
                content.to_csv(path, index=False)
            case ".txt":
                path.write_text(content)
            case ".joblib":
                joblib.dump(content, path)
            case ".pt":
                torch.save(content, path)
            case "":
                for part in content or ():
                    part.save_pretrained(path)
    return words + ["--trust-pickle"] * any(word.endswith((".joblib", ".pt")) for word in words)


def csv(x, y=None):
    return File(x if y is None else x.assign(label=y), ".csv")


def text(content):
    return File(content, ".txt")


def pickled(model):
    return File(model, ".pt" if isinstance(model, nn.Module) else ".joblib")


def fitted(model, x, y):
    MODELS.append(model.fit(x, y))
    return model


# Tables


def table(rows, columns=12, seed=0):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.normal(size=(rows, columns - 2)).round(3)).add_prefix("c")
    x = x.assign(region=rng.choice(list("ABCDE"), rows), sex=rng.choice(["f", "m"], rows))
    return x, (x.c0 + x.c1 * x.c2 + (x.region == "A") + rng.normal(0, 0.5, rows) > 0).astype(int)


def encoded(estimator, x, y):
    encoder = make_column_transformer((OneHotEncoder(), ["region", "sex"]), remainder="passthrough")
    return fitted(make_pipeline(encoder, estimator), x, y)


@cache
def forest(columns=12, depth=6):
    return encoded(RandomForestClassifier(20, max_depth=depth, random_state=0), *table(1000, columns, 1))


def labelled(name, rows, columns=12, option="", **named):
    model, (x, y) = forest(columns), table(rows, columns)
    call = partial(getattr(unmask, name), model, x, y, **named)
    return call, name, pickled(model), csv(x, y), f"--label label {option}", *PAGE


def unlabelled(name, rows):
    model, x = forest(), table(rows)[0]
    return partial(getattr(unmask, name), model, x), name, pickled(model), csv(x), *PAGE


def compare(count):
    model, x = forest(6), table(100, 6)[0]
    return partial(unmask.compare, model, x, count=count), "compare", pickled(model), csv(x), f"--count {count}", *PAGE


def explain_row(columns):
    model, x = forest(columns), table(100, columns)[0]
    return partial(unmask.explain, model, x[:1], x), "explain", pickled(model), csv(x), "--row 1", *PAGE


def explain_function(columns, **named):
    model, x = forest(columns), table(100, columns)[0]
    return (partial(unmask.explain, lambda batch: model.predict_proba(batch), x[:1], x, **named),)


def explain_many(rows):
    model, x = forest(), table(rows)[0]
    return partial(unmask.explain_many, model, x), "batch", pickled(model), csv(x), File(), "--workers 1"


def explainer(rows):
    model, x = forest(), table(rows)[0]

    def call():
        prepared = unmask.Explainer(model, x[:100])
        return [prepared.values(x[row : row + 1]) for row in range(rows)]

    return (call,)


def with_values(name, columns):
    x = table(100, columns)[0]
    return (partial(getattr(unmask, name), forest(columns), x[:1], np.linspace(-1, 1, columns), x),)


def load(rows):
    result = unmask.explain_many(forest(), table(rows)[0], check=False)
    return (lambda: unmask.load(result.save(Path(mkdtemp(dir=FOLDER.name), "result.json"))),)


def reasons(rows):
    model, x, background = forest(), table(rows)[0], table(100, seed=1)[0]
    command = "reasons", pickled(model), csv(x), "--adverse 1 --background", csv(background), *PAGE
    return partial(unmask.reasons, model, x, background, adverse=1), *command


def challenge(rows):
    models, (x, y) = (forest(), forest(depth=4)), table(rows)
    return (
        partial(unmask.challenge, *models, x, y),
        "challenge",
        *map(pickled, models),
        csv(x, y),
        "--label label",
        *PAGE,
    )


def drift(rows):
    model, before, after = forest(), table(rows)[0], table(rows, seed=2)[0].eval("c0 = c0 + 0.3")
    return partial(unmask.drift, model, before, after), "drift", pickled(model), csv(before), csv(after), *PAGE


def counterfactuals(rows):
    model, x = forest(), table(rows)[0]
    command = "counterfactuals", pickled(model), csv(x), "--row 1", *PAGE
    return partial(unmask.counterfactuals, model, x[:1], x), *command


def counterfactuals_many(rows):
    x = table(1000)[0]
    return (partial(unmask.counterfactuals_many, forest(), x[:rows], x),)


def influence(rows):
    x, y = table(rows)
    model = encoded(LogisticRegression(), x, y)
    command = "influence", pickled(model), csv(x, y), csv(x[:5]), "--label label", *PAGE
    return partial(unmask.influence, model, (x, y), x[:5]), *command


def first_page(server):
    build_opener(ProxyHandler({}), HTTPCookieProcessor()).open(server.url).read()
    server.close()


def serve(rows):
    """Until the first page is sent. The command fetches it in place of waiting for Ctrl-C."""
    model, (x, y) = forest(), table(rows)
    Workbench.wait = first_page
    command = "serve", pickled(model), csv(x, y), "--label label --no-open"
    return lambda: first_page(unmask.serve(model, x, y, open_browser=False)), *command


def trace(leaves):
    x, y = table(5000)
    model = encoded(DecisionTreeClassifier(max_leaf_nodes=leaves, random_state=0), x, y)
    return partial(glassbox.trace, model, x[:1]), "glassbox trace", pickled(model), csv(x[:1]), *PAGE


# Texts and code


def prose(words, seed=0):
    drawn = np.random.default_rng(seed).zipf(1.3, words) % 5000
    return " ".join(f"w{word}." if place % 12 == 11 else f"w{word}" for place, word in enumerate(drawn))


def texts(count):
    return [prose(20, seed) for seed in range(count)]


@cache
def reader():
    return fitted(make_pipeline(HashingVectorizer(n_features=2**12), LogisticRegression()), texts(200), [0, 1] * 100)


def explain_text(words, **named):
    return (partial(unmask.explain, reader(), prose(words), **named),)


def program(lines):
    return unmask.Code("void f(int a) {\n" + "".join(f"  int w{n} = g(a, {n});\n" for n in range(lines)) + "}\n", "c")


def ngrams(method, command, words):
    corpus = prose(words)
    query = corpus[:2000] if method in ("coverage", "provenance") else "w1"

    def call():
        return getattr(glassbox.NGrams(corpus), method)(query)

    arguments = ("--text w1",) if query == "w1" else ("--file", text(query))
    return call, f"glassbox {command}", text(corpus), *arguments, *(() if method == "count" else PAGE)


def eliza(words):
    return lambda: glassbox.Eliza().reply(f"I need {prose(words)}"), "glassbox eliza stuck", *PAGE


def integrate(terms):
    formula = "+".join(f"x*sin({n}*x)" for n in range(2, terms + 2))
    return partial(glassbox.integrate, formula), f"glassbox integrate {formula}", *PAGE


# Networks


def convolutional():
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 16, 5, 2), nn.ReLU(), nn.Conv2d(16, 16, 3, 2), nn.ReLU(), nn.AdaptiveAvgPool2d(1)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(16, 3)).eval()


def photo(pixels):
    side = int(pixels**0.5)
    return Image.fromarray(np.random.default_rng(0).integers(0, 255, (12, 12, 3), np.uint8)).resize((side, side))


def explain_photo(pixels, **named):
    pair = convolutional(), lambda image: torch.tensor(np.array(image.resize((64, 64)))).permute(2, 0, 1) / 255
    return (partial(unmask.explain, pair, photo(pixels), **named),)


def visualize(pixels):
    model, side = convolutional(), int(pixels**0.5)
    command = "visualize", pickled(model), f"--target 0 --shape 3,{side},{side}", *PAGE
    return partial(unmask.visualize, model, 0, shape=(3, side, side)), *command


def dense(elements):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(elements, 32), nn.ReLU(), nn.Linear(32, 3)).eval()


def manipulate(elements):
    model, x = dense(elements), pd.DataFrame(np.random.default_rng(0).random((20, elements))).add_prefix("c")
    return partial(unmask.manipulate, model, x[:1], background=x), "manipulate", pickled(model), csv(x), *PAGE


def explain_window(steps):
    frame = table(steps, 6)[0].select_dtypes("number")
    return (partial(unmask.explain, nn.Sequential(nn.Flatten(), dense(frame.size)), unmask.Window(frame)),)


def explain_graph(nodes, link=False, **named):
    from torch_geometric.data import Data
    from torch_geometric.nn import GCN

    class LinkScorer(GCN):
        def forward(self, x, edge_index, edge_label_index):
            return super().forward(x, edge_index)[edge_label_index].prod(0).sum(-1)

    torch.manual_seed(0)
    ends = torch.randint(nodes, (2, 2 * nodes))
    graph = Data(x=torch.rand(nodes, 8), edge_index=torch.cat([ends, ends.flip(0)], 1))
    x = unmask.Link(graph, *ends[:, 0].tolist()) if link else unmask.Node(graph, int(ends[0, 0]))
    return (partial(unmask.explain, (LinkScorer if link else GCN)(8, 16, 2, 3).eval(), x, **named),)


# Language models. The default judge is replaced: it is a download, and would take most of the time.


@cache
def language_model(seed=0):
    return tiny(window=4096, seed=seed)


def on_prompt(name, tokens):
    model, prompt, command = language_model(), " cat" * tokens + " sat", f"llm {name.replace('_', '-')}"
    others = {
        "heads": {"answer": "Paris"},
        "patch": {"corrupted": " mat" + prompt[4:], "answer": "Paris"},
        "consistency": {"judge": False},
    }.get(name, {})
    options = [word for option, value in others.items() for word in (f"--{option}", Word(value or "none"))]
    return partial(getattr(llm, name), model, prompt, **others), command, File(model), text(prompt), *options, *PAGE


class Word(str):
    """An argument of a command that keeps its spaces."""

    def split(self):
        return [str(self)]


def context(sentences):
    return " ".join(f"John gave Mary {n}." for n in range(sentences))


def sources(sentences):
    model = language_model()
    command = "llm sources", File(model), text(context(sentences)), "--question Who? --answer Mary --judge none", *PAGE
    return partial(llm.sources, model, context(sentences), "Who?", "Mary", judge=False), *command


def sources_many(answers):
    log = [{"context": context(3 + n % 3), "question": f"Who {n}?", "answer": "Mary"} for n in range(answers)]
    return (partial(llm.sources_many, language_model(), log, judge=lambda passage, claim: claim in passage),)


def on_texts(name, count):
    models, lines = [language_model(seed) for seed in range(1 + (name == "diff"))], texts(count)
    command = f"llm {name}", *map(File, models), text("\n".join(lines)), "--lines", *PAGE
    return partial(getattr(llm, name), *models, lines), *command


def scaling_law(runs):
    sizes, tokens, noise = 10 ** np.random.default_rng(0).uniform([7, 9, -0.003], [10, 12, 0.003], (runs, 3)).T
    columns = {"parameters": sizes, "tokens": tokens, "loss": (1.7 + 400 / sizes**0.34 + 400 / tokens**0.28) * noise}
    return partial(llm.scaling_law, **columns), "llm scaling-law", csv(pd.DataFrame(columns)), *PAGE


def methods(names, size, unit, prepare):
    return {
        f"method={name}": Job(size, unit, partial(prepare, method=getattr(unmask, name)())) for name in names.split()
    }


ON_PROMPT = (
    "inspect",
    "tokens",
    "neighbours",
    "attention",
    "lens",
    "next_tokens",
    "generate",
    "heads",
    "patch",
    "consistency",
)
JOBS = {
    "explain, row": Job(20, "columns", explain_row, "explain"),
    "explain, function": Job(20, "columns", explain_function),
    "explain, text": Job(60, "words", explain_text),
    "explain, photo": Job(10**6, "pixels", explain_photo),
    "explain, Window": Job(24, "steps", explain_window),
    "explain, Node": Job(10_000, "nodes", explain_graph),
    "explain, Link": Job(10_000, "nodes", partial(explain_graph, link=True)),
    "explain, Code": Job(30, "lines", lambda lines: (partial(unmask.explain, reader(), program(lines)),)),
    "Code.graph": Job(300, "lines", lambda lines: (program(lines).graph,)),
    **methods("Shapley CoarseToFine Lime Lemna Occlusion PrefixOcclusion", 60, "words", explain_text),
    **methods("Gradient GradientXInput SmoothGrad IntegratedGradients GuidedBackprop", 10**5, "pixels", explain_photo),
    **methods("LRP ExcitationBackprop CAM GradCAM MaskedCAM", 10**5, "pixels", explain_photo),
    **methods("GNNExplainer PGExplainer GraphShapley GNNLRP", 500, "nodes", explain_graph),
    "explain_many": Job(3000, "rows", explain_many, "batch"),
    "Explainer": Job(100, "rows", explainer),
    "check": Job(20, "columns", partial(with_values, "check")),
    "deletion": Job(20, "columns", partial(with_values, "deletion")),
    "wrap": Job(20, "columns", lambda columns: (partial(unmask.wrap, forest(columns)),)),
    "load": Job(3000, "rows", load),
    "reasons": Job(1000, "rows", reasons, "reasons"),
    "compare": Job(1, "inputs", compare, "compare"),
    "fooling": Job(2000, "rows", partial(unlabelled, "fooling"), "fooling"),
    "effects": Job(5000, "rows", partial(unlabelled, "effects"), "effects"),
    **{
        name: Job(5000, "rows", partial(labelled, name), name)
        for name in ("review", "performance", "importance", "audit", "slices")
    },
    "slices, wide": Job(20, "columns", lambda columns: labelled("slices", 5000, columns)[:1]),
    "audit, texts": Job(200, "texts", lambda n: (partial(unmask.audit, reader(), texts(n), np.arange(n) % 2),)),
    "fairness": Job(5000, "rows", partial(labelled, "fairness", option="--sensitive sex", sensitive="sex"), "fairness"),
    "challenge": Job(5000, "rows", challenge, "challenge"),
    "drift": Job(5000, "rows", drift, "drift"),
    "counterfactuals": Job(5000, "rows", counterfactuals, "counterfactuals"),
    "counterfactuals_many": Job(5, "rows", counterfactuals_many),
    "influence": Job(2000, "rows", influence, "influence"),
    "manipulate": Job(20, "columns", manipulate, "manipulate"),
    "visualize": Job(5000, "pixels", visualize, "visualize"),
    "serve": Job(5000, "rows", serve, "serve"),
    "demo": Job(1, None, lambda _: (None, "demo", *PAGE), "demo"),
    **{
        f"llm.{name}": Job(20, "tokens", partial(on_prompt, name), f"llm {name.replace('_', '-')}")
        for name in ON_PROMPT
    },
    "llm.sources": Job(5, "sentences", sources, "llm sources"),
    "llm.sources_many": Job(2, "answers", sources_many),
    "llm.memorized": Job(20, "texts", partial(on_texts, "memorized"), "llm memorized"),
    "llm.diff": Job(20, "texts", partial(on_texts, "diff"), "llm diff"),
    "llm.scaling_law": Job(30, "runs", scaling_law, "llm scaling-law"),
    "glassbox.trace": Job(20, "leaves", trace, "glassbox trace"),
    "glassbox.Eliza": Job(10, "words", eliza, "glassbox eliza"),
    "glassbox.integrate": Job(1, "terms", integrate, "glassbox integrate"),
    "glassbox.NGrams": Job(50_000, "words", lambda words: (partial(glassbox.NGrams, prose(words)),)),
    **{
        f"glassbox.NGrams.{method}": Job(50_000, "words", partial(ngrams, method, command), f"glassbox {command}")
        for method in ("count", "next_units", "generate", "coverage", "provenance")
        for command in [method.removesuffix("_units")]
    },
}
