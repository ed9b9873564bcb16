"""The options and the reading that commands on labelled data share."""

import sys
from collections.abc import Sequence, Sized
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from typer import Argument, Exit, Option

from unmask.cli import options
from unmask.core.errors import InputError

File = Annotated[
    Path,
    Argument(help="Labelled data: a table of rows, texts or image paths, or a folder with a folder for each class."),
]
Train = Annotated[Path | None, Option(metavar="FILE", help="The training data, in the same form.")]
Sensitive = Annotated[list[str] | None, Option(metavar="A,B", help="Compare these columns' groups. Repeatable.")]
Metadata = Annotated[list[str] | None, Option(metavar="A,B", help="Also slice by these columns. Repeatable.")]
Favourable = Annotated[str | None, Option(metavar="CLASS", help="The outcome that people want.")]
FailOn = Annotated[
    Literal["high", "medium", "low"] | None, Option(help="Exit with 1 if a finding has this level or a worse one.")
]


class Labelled(NamedTuple):
    inputs: Any
    labels: Any
    train: tuple[Any, Any] | None
    columns: dict[str, Any]
    notes: tuple[str, ...]

    def notes_beside(self, challenger: "Labelled | None") -> tuple[str, ...]:
        """With those on how the same file was read for a challenger."""
        from unmask.workflows.challenger.api import notes_on_both

        return tuple(notes_on_both(self.notes, challenger.notes if challenger else ()))

    def pick(self, values: Sequence[str] | None) -> dict[str, Any] | None:
        return {name: self.columns[name] for name in options.split_names(values, self.columns)} or None


@dataclass(frozen=True)
class LabelledRowOptions(options.TableOptions):
    label: options.LabelColumn = None

    def input_column(self) -> str | None:
        return None

    def read(
        self,
        model: Any,
        file: Path,
        output: options.OutputOptions,
        train: Path | None = None,
        columns: Sequence[str] = (),
        option: str = "--sensitive",
        optional: bool = False,
    ) -> Labelled:
        """`columns` are further ones, which `option` named."""
        from unmask.readers.labelled import read_labelled

        def read(path: Path, extra: Sequence[str], like: Any = None) -> Any:
            found = read_labelled(
                path, model, self.label, self.input_column(), list(extra), self.options(), like, optional, option
            )
            output.protect(found.files)
            return found

        data = read(file, columns)
        training = train and read(train, (), data.table)
        pair = (training.inputs, training.labels) if training else None
        return Labelled(data.inputs, data.labels, pair, data.columns, data.notes + (training.notes if training else ()))


@dataclass(frozen=True)
class LabelledOptions(LabelledRowOptions):
    """For commands that also take texts and images."""

    column: options.TextColumn = None

    def input_column(self) -> str | None:
        return self.column


@dataclass(frozen=True)
class ChallengerOptions:
    challenger_threshold: Annotated[
        str | None, Option(metavar="P", help="The challenger's cut-off. By default that of --threshold, or its own.")
    ] = None
    challenger_labels: Annotated[
        str | None, Option(metavar="A,B", help="The challenger's classes, in its order. --labels does not apply to it.")
    ] = None
    challenger_missing: Annotated[
        float | None, Option(metavar="NUMBER", help="The same as --missing, which does not apply to the challenger.")
    ] = None

    def load(self, name: str, champion: Any, loading: options.ModelOptions) -> Any:
        """The champion's class names are not passed on, as the challenger's classes may be in another order."""
        shared = None if self.challenger_threshold else loading.threshold
        own = replace(loading, labels=self.challenger_labels, missing=self.challenger_missing)
        try:
            challenger = replace(own, threshold=self.challenger_threshold or shared).load(name)
        except InputError as error:
            error.add_note("(This is the challenger, which takes --challenger-labels and --challenger-threshold.)")
            raise
        ours, theirs = (tuple(map(str, model.labels or ())) for model in (champion, challenger))
        if shared and "=" not in shared and ours == theirs[::-1] != ours[::-1]:
            raise InputError(
                f"--threshold is on each model's second class, which is {ours[1]!r} for one and {theirs[1]!r} for the "
                "challenger. Name the class: --threshold CLASS=P."
            )
        return challenger


def gate(findings: Sized, level: str | None) -> None:
    """Exit with 1 if there are any findings."""
    if len(findings):
        print(f"unmask: findings of level {level} or worse: {len(findings)}.", file=sys.stderr)
        raise Exit(1)
