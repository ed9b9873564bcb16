"""`unmask importance`: which columns does the model need?"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import unmask
from unmask.cli import labelled, options


@options.grouped
def importance(
    model: options.Model,
    file: Annotated[Path, Argument(help="A table of labelled rows, best ones that the model was not trained on.")],
    parts: Annotated[
        Literal["column", "correlated"] | None,
        Option(help="'correlated' joins columns that go together; 'column' keeps one-hot columns apart."),
    ] = None,
    groups: options.Groups = None,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="auc, accuracy, log_loss, brier, r2, rmse or mae.")
    ] = None,
    repeats: Annotated[int, Option(min=1, metavar="N", help="How often each column is permuted.")] = 5,
    max_rows: Annotated[int | None, Option(metavar="N", help="Use a random sample of so many rows.")] = None,
    seed: options.Seed = 0,
    *,
    output: options.OutputOptions,
    loading: options.ModelOptions,
    reading: labelled.LabelledRowOptions,
) -> None:
    """Measure the loss in performance when each column is permuted."""
    chosen = options.parse_groups(groups) if groups else parts
    with output.working(model, file):
        data = reading.read(wrapped := loading.load(model), file, output)
        result = unmask.importance(wrapped, data.inputs, data.labels, chosen, metric, repeats, max_rows, seed)
    output.deliver(result, data.notes)
