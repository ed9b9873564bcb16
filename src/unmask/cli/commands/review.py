"""`unmask review`, and its sections `performance`, `fairness` and `challenge`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import unmask
from unmask.cli import labelled, options
from unmask.cli.commands.effects import Decreasing, Increasing, stated_directions


@options.grouped
def review(
    model: options.Model,
    file: labelled.File,
    train: labelled.Train = None,
    sensitive: labelled.Sensitive = None,
    favourable: labelled.Favourable = None,
    challenger: Annotated[str | None, Option(metavar="MODEL", help="Another model, to compare with.")] = None,
    increasing: Increasing = None,
    decreasing: Decreasing = None,
    metadata: labelled.Metadata = None,
    title: Annotated[str, Option(metavar="TEXT", help="The document's title.")] = "Model review",
    author: Annotated[str, Option(metavar="TEXT", help="The document's author.")] = "",
    examples: Annotated[bool, Option("--examples", help="Let the document hold raw inputs.")] = False,
    skip: Annotated[list[str] | None, Option(metavar="SECTION", help="Leave a section out. Repeatable.")] = None,
    fail_on: labelled.FailOn = None,
    seed: options.Seed = 0,
    *,
    rival: labelled.ChallengerOptions,
    output: options.OutputOptions,
    loading: options.ModelOptions,
    reading: labelled.LabelledOptions,
) -> None:
    """Write one document: performance, weak slices, importance, effects, drift, fairness, a challenger, an audit."""
    from unmask.workflows.evaluation.fingerprints import digest

    monotone = stated_directions(increasing, decreasing)
    with output.working(model, file, train, challenger, folders=True):
        first = loading.load(model)
        second = rival.load(challenger, first, loading) if challenger else None
        columns = (sensitive or []) + (metadata or [])
        data = reading.read(first, file, output, train, columns, "--sensitive or --metadata")
        theirs = None if second is None else reading.read(second, file, output)
        result = unmask.review(
            first,
            data.inputs,
            data.labels,
            data.train,
            data.pick(sensitive),
            second,
            challenger_inputs=theirs.inputs if theirs else None,
            favourable=favourable,
            monotone=monotone,
            metadata=data.pick(metadata),
            title=title,
            author=author,
            examples=examples,
            skip=options.split_names(skip),
            seed=seed,
        )
        files = {"model's file": model, "challenger's file": challenger, "data file": file, "training file": train}
        digests = {name: digest(Path(path)) for name, path in files.items() if path and Path(path).is_file()}
    output.deliver(replace(result, fingerprints=result.fingerprints | digests), data.notes_beside(theirs))
    labelled.gate(result.at_least(fail_on) if fail_on else (), fail_on)


@options.grouped
def performance(
    model: options.Model,
    file: labelled.File,
    train: labelled.Train = None,
    *,
    output: options.OutputOptions,
    loading: options.ModelOptions,
    reading: labelled.LabelledOptions,
) -> None:
    """Measure a model against labels, with intervals, at its own cut-off."""
    with output.working(model, file, train, folders=True):
        data = reading.read(wrapped := loading.load(model), file, output, train)
        result = unmask.performance(wrapped, data.inputs, data.labels, data.train)
    output.deliver(result, data.notes)


@options.grouped
def fairness(
    model: options.Model,
    file: labelled.File,
    sensitive: labelled.Sensitive = None,
    favourable: labelled.Favourable = None,
    *,
    output: options.OutputOptions,
    loading: options.ModelOptions,
    reading: labelled.LabelledOptions,
) -> None:
    """Give each group's size, rates, errors and adverse-impact ratio."""
    with output.working(model, file, folders=True):
        data = reading.read(wrapped := loading.load(model), file, output, None, sensitive or ())
        result = unmask.fairness(wrapped, data.inputs, data.labels, data.pick(sensitive), favourable)
    output.deliver(result, data.notes)


@options.grouped
def challenge(
    model: options.Model,
    challenger: Annotated[str, Argument(help="The new model, named in the same way.")],
    file: labelled.File,
    seed: options.Seed = 0,
    *,
    rival: labelled.ChallengerOptions,
    output: options.OutputOptions,
    loading: options.ModelOptions,
    reading: labelled.LabelledOptions,
) -> None:
    """Test whether a new model is better, and where and why the two differ."""
    with output.working(model, challenger, file, folders=True):
        champion = loading.load(model)
        second = rival.load(challenger, champion, loading)
        data, theirs = (reading.read(each, file, output) for each in (champion, second))
        result = unmask.challenge(champion, second, data.inputs, data.labels, seed, challenger_inputs=theirs.inputs)
    output.deliver(result, data.notes_beside(theirs))
