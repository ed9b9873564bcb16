"""Turn the argument `judge` into a Judge."""

import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

from unmask.core import progress
from unmask.core.errors import InputError, MissingPackageError, ModelError, UnmaskError, require
from unmask.llm.trust.judge.base import Judge
from unmask.llm.trust.judge.chat import Ask, ChatJudge
from unmask.llm.trust.judge.function import FunctionJudge
from unmask.models.loading import open_model

DEFAULT_MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
_LOADING = threading.Lock()


class NoDefaultJudgeError(ModelError):
    """The default judge cannot be loaded. The caller goes on without one, and shows the message as a note."""


def open_judge(judge: Any, ask: Ask | None = None, model_name: str = "") -> Judge:
    """`judge` is None for the default, an entailment model, a function, or "self": the model that `ask` calls."""
    if isinstance(judge, Judge):
        return judge
    if judge is None:
        judge = _default()
    elif isinstance(judge, str) and judge == "self":
        if ask is None:
            raise InputError('judge="self" is for a model behind a server. Name an entailment model, or leave it out.')
        return ChatJudge(model_name, ask)
    elif isinstance(judge, str | Path):
        judge = _load(judge)
    judge = (judge.model, judge.tokenizer) if hasattr(judge, "task") else judge
    if isinstance(judge, tuple | list) and len(judge) == 2 and hasattr(judge[0], "config"):
        require("torch", "torch")
        from unmask.llm.trust.judge.entailment import EntailmentJudge

        return EntailmentJudge(*judge)
    if not callable(judge) or hasattr(judge, "forward"):
        raise InputError(
            'judge is an entailment model (a name, a pipeline, or the pair of model and tokenizer), "self", or a '
            "function from two texts to True or False."
        )
    return FunctionJudge(judge)


def _default() -> Any:
    try:
        return _load(DEFAULT_MODEL)
    except UnmaskError as error:
        fix = str(error) if isinstance(error, MissingPackageError) else "It needs one download from Hugging Face."
        raise NoDefaultJudgeError(
            f"The default judge, {DEFAULT_MODEL}, could not be loaded. {fix.rstrip('.')}. Or pass judge (--judge): an "
            'entailment model\'s folder, a function, or "self" for a model behind a server.'
        ) from error


def _load(source: str | Path) -> Any:
    """A model is loaded once a process, and again only if the files in its folder change."""
    folder = Path(source).expanduser()
    files = tuple((file.resolve(), file.stat().st_mtime_ns) for file in sorted(folder.glob("*")) if file.is_file())
    with _LOADING:
        return _cached(source, files)


@lru_cache(maxsize=2)
def _cached(source: str | Path, files: tuple[tuple[Path, int], ...]) -> Any:
    progress.report("Loading the judge", 0, None)
    return open_model(source, False, False)
