"""A gallery of every kind of report, from tiny models that are trained on the spot on made-up data."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from unmask.core import progress
from unmask.core.errors import InputError, listing
from unmask.core.storage import check_destination
from unmask.demo.gallery.example import Example
from unmask.report.blocks import Block, Fold, Folds, Page, Table
from unmask.report.files import atomic_write
from unmask.report.html import document

#: The packages by which each extra is known to be installed.
EXTRAS = {
    "torch": ("torch", "transformers"),
    "graph": ("torch", "torch_geometric"),
    "code": ("tree_sitter", "tree_sitter_c"),
    "symbolic": ("sympy",),
}
_SUBTITLE = "The data are made up and the models are tiny. The explanations and their checks are real."


@dataclass(frozen=True)
class Section:
    title: str
    #: The module whose `examples()` yields the section's results.
    module: str
    extra: str | None = None

    @property
    def is_available(self) -> bool:
        return self.extra is None or all(map(find_spec, EXTRAS[self.extra]))

    def examples(self) -> Iterator[Example]:
        return import_module(f"{__name__}.{self.module}").examples()


SECTIONS = (
    Section("Tables", "tables"),
    Section("Texts", "texts"),
    Section("Images", "pictures", "torch"),
    Section("Graphs", "graphs", "graph"),
    Section("Source code", "programs", "code"),
    Section("Language models", "language", "torch"),
    Section("Glass boxes", "glass_boxes"),
    Section("Symbolic integration", "calculus", "symbolic"),
)


def write(folder: Path) -> tuple[Page, list[Example]]:
    """Write index.html, and a page for each example that the installed extras allow. Return index and examples."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(f"Cannot make the folder {str(folder)!r}: {reason}. Choose another name.") from error
    index = check_destination(folder / "index.html")
    _check_overwrite(folder, index)
    blocks: list[Block] = []
    written: list[Example] = []
    sections = [section for section in SECTIONS if section.is_available]
    for done, section in enumerate(sections):
        progress.report("Making the gallery", done, len(sections))
        with progress.listening(None):
            examples = list(section.examples())
        entries = [
            Fold(example.question, example.call, file=example.result.save(folder / f"{example.name}.html").name)
            for example in examples
        ]
        blocks.append(Folds(tuple(entries), title=section.title))
        written += examples
    if unavailable := [section for section in SECTIONS if section not in sections]:
        rows = tuple((section.title, f'pip install ".[{section.extra}]"') for section in unavailable)
        caption = "Run these in a clone of unmask, then make the gallery again."
        blocks.append(Table(rows, ("Reports on", "Come with"), title="Left out", caption=caption))
    page = Page(f"A gallery of {len(written)} reports", tuple(blocks), "unmask demo", _SUBTITLE)
    try:
        with atomic_write(index) as temporary:
            temporary.write_text(document(page) + "\n", encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot save to {str(index)!r}: {error.strerror}. Try another place.") from error
    return page, written


def _check_overwrite(folder: Path, index: Path) -> None:
    """Refuse a folder with HTML pages, unless they are an earlier gallery."""
    with suppress(OSError):
        if _SUBTITLE.encode() in index.read_bytes():
            return
    if pages := sorted(page.name for page in folder.glob("*.html")):
        raise InputError(
            f"{folder} holds {listing(pages, 3)}, and the gallery could overwrite such pages. Name a new folder."
        )
