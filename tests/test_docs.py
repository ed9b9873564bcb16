"""The manual says what the code does: its samples run, and its links, commands and signatures are real."""

import inspect
import io
import json
import re
import shlex
from contextlib import chdir, nullcontext
from pathlib import Path
from urllib.parse import unquote

import docs_fixtures
import numpy as np
import pytest
from typer.main import get_command

import unmask
from unmask.cli.main import app
from unmask.core.result import Result
from unmask.core.storage import _KINDS
from unmask.llm.replies import Reply
from unmask.methods import registry
from unmask.models import loading

ROOT = Path(__file__).parents[1]
MANUAL = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]
PAGES = [*MANUAL, "CONTRIBUTING.md"]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.M | re.S)
#: Settings that cut long searches short. The samples' other arguments stay as they are.
SHORT = {"manipulate": {"steps": 5}, "visualize": {"steps": 5}, "compare": {"count": 2, "budget": 64}}


def shortened(function, settings):
    return lambda *arguments, **named: function(*arguments, **named | settings)


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def samples(page, *languages):
    """Each with blank lines in front, so that a traceback gives its line in the page."""
    text = read(page)
    matches = (match for match in FENCE.finditer(text) if match[2] in languages)
    return ["\n" * text.count("\n", 0, match.start(3)) + re.sub(f"(?m)^{match[1]}", "", match[3]) for match in matches]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    docs_fixtures.write_files(folder := tmp_path_factory.mktemp("reader"))
    return folder


@pytest.fixture
def offline(folder, monkeypatch):
    """A reader's folder. No sample reaches the hub or a server."""
    load = loading._pretrained

    def stand_in(name, *more):
        assert Path(name).is_dir(), f"Add a stand-in for {name} to tests/docs_fixtures.py."
        return load(name, *more)

    monkeypatch.setattr(loading, "_pretrained", stand_in)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("unmask.llm.trust.judge.loading.DEFAULT_MODEL", str(folder / "judge"))
    monkeypatch.setattr("unmask.llm.server.Server.connected", lambda self: nullcontext())
    monkeypatch.setattr("unmask.llm.server.Server.ask", lambda self, body, charge: Reply("Shakespeare."))
    with chdir(folder):
        yield


@pytest.mark.parametrize("page", [page for page in MANUAL if samples(page, "python")])
def test_python_samples_run(page, offline, monkeypatch):
    monkeypatch.setattr("unmask.core.budget._MOST", 512)  # a tiny model's default budget is vast
    for name, short in SHORT.items():
        monkeypatch.setattr(unmask, name, shortened(getattr(unmask, name), short))
    monkeypatch.setattr("sys.stdin", io.StringIO("Hello\n"))
    names = docs_fixtures.names(page)
    for sample in samples(page, "python"):
        exec(compile(sample, str(ROOT / page), "exec"), names)


def test_the_tour_runs_and_stores_no_outputs(offline):
    cells = [cell for cell in json.loads(read("examples/tour.ipynb"))["cells"] if cell["cell_type"] == "code"]
    names = {}
    for cell in cells:
        assert cell["outputs"] == [] and cell["execution_count"] is None
        exec(compile("".join(cell["source"]), f"tour.ipynb, cell {cell['id']}", "exec"), names)
    assert (names["why"].check.verdict, names["shuffled"].verdict) == ("faithful", "unfaithful")
    assert names["ways"].found and names["audit"].findings[0].subject == "case number"


def test_a_new_method_is_one_file_and_one_row(monkeypatch):
    file, row = samples("CONTRIBUTING.md", "python")
    names = {"MethodSpec": registry.MethodSpec, "__name__": __name__}
    exec(file + row, names)
    monkeypatch.setitem(registry.METHODS, "solo", names["METHODS"]["solo"])
    weights, background = np.array([3.0, -1, 0, 2, 5]), np.random.default_rng(0).normal(size=(6, 5))
    e = unmask.explain(lambda rows: rows @ weights, np.ones(5), background, method="solo")
    np.testing.assert_allclose(e.values, weights * (1 - background.mean(0)), atol=1e-12)
    assert (e.method, e.check.verdict) == ("solo", "faithful") and "solo" in e.to_html()
    e = unmask.explain(lambda texts: [float("good" in text) for text in texts], "A very good film", method="solo")
    assert e.values.tolist() == [0, 0, 1, 0]


def anchors(path):
    headings = re.findall(r"(?m)^#+ (.*)", FENCE.sub("", read(path)))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_resolve(page):
    prose = re.sub(r"`[^`\n]*`", "code", FENCE.sub("", read(page)))
    for link in re.findall(r'(?:\]\(|src=")(?!\w+:)([^)"\s]+)', prose):
        file, _, anchor = unquote(link).partition("#")
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def faults_of(line):
    """The commands, options, scripts and make targets in a shell line that do not exist."""
    words = shlex.split(line.removeprefix("$ "), comments=True)
    words = words[: next((i for i, word in enumerate(words) if word in ("|", ">", "&&", "2>")), None)]
    program, rest = (Path(words[0]).name, words[1:]) if words else ("", [])
    if program == "make":
        return [word for word in rest if "=" not in word and f"\n{word}:" not in read("Makefile")]
    if program.startswith("python"):
        scripts = [word for word in rest[:1] if word.startswith(("examples/", "benchmarks/"))]
        return [script for script in scripts if not (ROOT / script).exists()]
    if program != "unmask":
        return []
    command = get_command(app)
    while hasattr(command, "commands") and rest and re.fullmatch("[a-z][a-z-]*", rest[0]):
        if (name := rest.pop(0)) not in command.commands:
            return [name]
        command = command.commands[name]
    known = {"-h", "--help", *(name for param in command.params for name in (*param.opts, *param.secondary_opts))}
    options = (re.match(r"\[?(--?[a-z][a-z-]*)", word) for word in rest)
    return [match[1] for match in options if match and match[1] not in known]


@pytest.mark.parametrize("page", PAGES)
def test_shell_samples_name_real_commands_and_options(page):
    blocks = "\n".join(samples(page, "", "sh", "bash", "console")).replace("\\\n", " ")
    lines = re.findall(r"(?m)^(?:\$ )?(?:\S*/)?(?:unmask|make|python3?) .*", blocks)
    lines += re.findall(r"`((?:unmask|make|python) [^`\n]*)`", FENCE.sub("", read(page)))
    assert {line: faults for line in lines if (faults := faults_of(line))} == {}


def test_a_wrong_shell_sample_would_be_noticed():
    assert faults_of("unmask llm heed MODEL") == ["heed"]
    assert faults_of(".venv/bin/unmask explain MODEL --rows 3 [--json] -o a.html  # --why") == ["--rows"]
    assert faults_of("make tests") == ["tests"] and faults_of("python examples/none.py") == ["examples/none.py"]


def entry(name, value):
    """As the reference writes it: without annotations, and bare for what users catch or get but do not build."""
    if isinstance(value, type) and issubclass(value, Result | Exception):
        return name
    signature = inspect.signature(value)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"]
    return f"{name}{inspect.Signature(bare)}".replace("'", '"').replace("<built-in function input>", "input")


def entries():
    for prefix, package in (("", unmask), ("llm.", unmask.llm), ("glassbox.", unmask.glassbox)):
        yield from (entry(prefix + name, getattr(package, name)) for name in package.__all__)
    for kind in (unmask.Code, unmask.glassbox.NGrams, unmask.glassbox.Eliza):
        methods = inspect.getmembers(kind, lambda member: inspect.isfunction(member) or inspect.ismethod(member))
        yield from (entry(f"{kind.__name__}.{name}", member) for name, member in methods if not name.startswith("_"))
    yield from _KINDS


def test_the_api_reference_is_in_step_with_the_code():
    listed = re.findall(r"(?m)^\| `([^`]+)` \| \S.* \|$", read("docs/api.md").partition("## Shared arguments")[0])
    assert sorted(listed) == sorted(set(entries()))


def test_every_method_is_described():
    assert [name for name in registry.METHODS if f"`{name}`" not in read("docs/methods.md")] == []
