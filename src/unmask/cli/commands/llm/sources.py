"""`unmask llm sources`: which parts of a context led to an answer."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

import unmask
from unmask.cli import options
from unmask.cli.commands.llm.options import MODEL_HELP, LLMOptions
from unmask.cli.commands.llm.server_options import ServerOptions
from unmask.core.errors import InputError


@options.grouped
def sources(
    model: Annotated[
        str,
        Argument(help=f"{MODEL_HELP} Or a function. With --server, the model's name there. A log needs no model."),
    ],
    context: Annotated[
        list[Path] | None,
        Argument(help="A text file, or several that are each one source. Or a transcript (.json), or a log (.jsonl)."),
    ] = None,
    question: Annotated[str | None, Option(metavar="TEXT", help="What was asked about the text files.")] = None,
    answer: Annotated[str | None, Option(metavar="TEXT", help="The answer to trace. Default: the model's own.")] = None,
    select: Annotated[str | None, Option(metavar="TEXT", help="Trace only this stretch or argument.")] = None,
    parts: Annotated[
        Literal["message", "tool", "document", "sentence", "line", "word"] | None, Option(help="What one source is.")
    ] = None,
    spans: Annotated[
        list[str] | None, Option("--span", metavar="TEXT", help="A source, in place of --parts. Repeatable.")
    ] = None,
    fixed: Annotated[
        list[str] | None,
        Option(metavar="WHAT", help="Never remove this: a kind such as system, a position, or a text. Repeatable."),
    ] = None,
    keys: options.LogKeys = None,
    fail_on: Annotated[
        list[str] | None,
        Option(
            metavar="WHAT[=RATE]",
            help="For a log: exit with 1 if the rate of unsupported, contradicted, no-source, unclear, injected or "
            "skipped is above RATE (default 0). Repeatable.",
        ),
    ] = None,
    template: Annotated[
        str | None, Option(metavar="TEXT", help="The prompt's wording, with {context} and {question}.")
    ] = None,
    judge: Annotated[
        str | None,
        Option(metavar="MODEL", help="What judges support: an entailment model, module:function, self or none."),
    ] = None,
    method: options.Method = "auto",
    budget: Annotated[
        int | None,
        Option(min=1, metavar="N", help="The most passes of the model, or requests to a server or function."),
    ] = None,
    temperature: Annotated[float | None, Option(metavar="T", help="For a server. Default: its own.")] = None,
    length: Annotated[int | None, Option(min=1, metavar="N", help="The longest reply from a server.")] = None,
    cache_key: Annotated[
        str | None,
        Option(metavar="NAME", help="Cache a function's replies under this name. Change it with the function."),
    ] = None,
    seed: options.Seed = 0,
    no_check: options.NoCheck = False,
    encoding: options.Encoding = "utf-8",
    *,
    remote: ServerOptions,
    run: LLMOptions,
) -> None:
    """Find what in a context or a transcript led to an answer, and whether it supports it. Or do so for a whole log."""
    from unmask.llm.client import is_function
    from unmask.llm.trust.sources_many.gate import breaches, read_limits
    from unmask.readers.answer_log import is_log, read_log
    from unmask.readers.files import format_of, read_text

    paths, limits, has_model = context or [Path(model)], read_limits(fail_on or ()), bool(context)
    is_json = question is None and not paths[1:] and is_log(paths[0])
    if not is_json and (question is None or not has_model or limits or keys):
        raise InputError(
            "Give a model, text files and --question; or one transcript (.json) or log (.jsonl). "
            "--key and --fail-on are for a log."
        )
    if spans and parts:
        raise InputError("Give --span or --parts, not both.")
    if "injected" in limits and not has_model:
        raise InputError("--fail-on injected needs the model, since an injection is found by removal.")
    held = [int(item) if item.removeprefix("-").isdecimal() else item for item in fixed or ()]
    chosen: dict[str, Any] = {"parts": spans or parts, "fixed": held or None, "template": template, "budget": budget}
    chosen |= {"temperature": temperature, "length": length, "cache_key": cache_key}
    settings = remote.arguments() | {name: value for name, value in chosen.items() if value is not None}
    settings |= {"method": method, "seed": seed, "check": not no_check} if has_model else {}
    with run.working(model, judge, *paths):
        records = read_log(paths[0], encoding, options.parse_keys(keys)) if is_json else []
        is_one = len(records) == 1 and format_of(paths[0]) == ".json" and has_model and not limits
        if is_one and records[0].problem:
            raise InputError(f"{paths[0]} cannot be used. {records[0].problem}")
        if is_json and not is_one and (answer or select):
            raise InputError("--answer and --select are for one answer, and this is a log.")
        texts = [] if is_json else [read_text(path, encoding) for path in paths]
        settings["judge"] = run.load_judge(judge)
        loaded = remote.model(model, run) if has_model else None
        if not is_json:
            result = unmask.llm.sources(loaded, texts if texts[1:] else texts[0], question, answer, select, **settings)
        elif is_one:
            result = unmask.llm.sources(loaded, select=select, **records[0].arguments(answer), **settings)
        else:
            # A function's answers may change with more than its source, so that serves only to resume a stopped run.
            has_function = is_function(loaded) or is_function(settings["judge"])
            if cache_key is None and settings["cache"] and not (has_function and remote.cache):
                settings["cache_key"] = _fingerprint((model, loaded), (judge, settings["judge"]))
            result = unmask.llm.sources_many(loaded, records, **settings)
    run.deliver(result)
    if limits and (failed := breaches(result, limits)):
        print(f"unmask: {'; '.join(failed)}.", file=sys.stderr)
        raise Exit(1)


def _fingerprint(*loaded: tuple[str | None, Any]) -> str:
    """Of the weights or source files of the model and the judge, so that a stopped run resumes only with the same."""
    from unmask.workflows.evaluation.fingerprints import model_digest

    return " ".join(f"{name} {model_digest(name, source)}" for name, source in loaded if name and source) or "default"


COMMANDS = (sources,)
