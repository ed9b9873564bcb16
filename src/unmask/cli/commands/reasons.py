"""`unmask reasons`: the principal reasons for each adverse decision in a file."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

from unmask.cli import options
from unmask.cli.commands.counterfactuals import ConstraintOptions, Derived, NoDerived, Ranges
from unmask.core.errors import UnmaskError


def _columns(help: str) -> Any:
    return Option(metavar="COLUMN", help=f"{help} Repeatable.", show_default=False)


@dataclass(frozen=True)
class AdviceOptions:
    advice: Annotated[bool, Option("--advice", help="Also find what would change each adverse decision.")] = False
    fixed: Annotated[list[str] | None, _columns("Advise, but never on this column.")] = None
    increase_only: Annotated[list[str] | None, _columns("Advise, but never to lower this column.")] = None
    decrease_only: Annotated[list[str] | None, _columns("Advise, but never to raise this column.")] = None
    ranges: Ranges = None
    derived: Derived = None
    no_derived: NoDerived = False

    def argument(self) -> bool | dict[str, Any]:
        limits = ConstraintOptions(**{name: value for name, value in vars(self).items() if name != "advice"})
        given, default = (each.arguments() | each.columns(None) for each in (limits, ConstraintOptions()))
        return {name: value for name, value in given.items() if value != default[name]} or self.advice


@options.grouped
def reasons(
    model: options.Model,
    data: Annotated[Path, Argument(help="The rows to decide on: CSV and its relatives, Excel or Parquet.")],
    out: Annotated[
        Path | None, Argument(help="A folder in which to keep Parquet parts, as `unmask batch` does; or as for -o.")
    ] = None,
    *,
    background: Annotated[Path, Option(metavar="FILE", help="Real rows, some of which got the other decision.")],
    adverse: Annotated[str | None, Option(metavar="LABEL", help="The decision that needs reasons.")] = None,
    count: Annotated[int, Option(min=1, metavar="N", help="The most reasons for a row.")] = 4,
    wording: Annotated[
        Path | None, Option(metavar="FILE", help="A table of column, reason and code; or JSON or TOML.")
    ] = None,
    barred: Annotated[list[str] | None, _columns("Never give this column as a reason, but count it.")] = None,
    id_column: Annotated[str | None, Option("--id", metavar="COLUMN", help="The column that names each row.")] = None,
    outputs: Annotated[
        list[Path] | None,
        Option("-o", "--output", metavar="OUT", help="Save as .csv, .xlsx, .parquet, .html or .json. Repeatable."),
    ] = None,
    advising: AdviceOptions,
    unit: Annotated[
        Literal["column", "correlated"] | None, Option("--parts", help="'correlated' joins such columns in one reason.")
    ] = None,
    groups: options.Groups = None,
    scale: options.Scale = "auto",
    budget: options.Budget = None,
    seed: options.Seed = 0,
    no_check: options.NoCheck = False,
    as_json: options.Json = False,
    expert: options.Expert = False,
    sharing: options.JobOptions,
    loading: options.ModelOptions,
    reading: options.TableOptions,
) -> None:
    """Give the principal reasons for each adverse decision. Run it again to resume."""
    sharing.check()

    from unmask.batch.reasons import reasons_task
    from unmask.batch.request import Request
    from unmask.batch.run import run
    from unmask.cli.output import check_outputs, deliver, print_saved, refuse_other_table
    from unmask.cli.progress import working
    from unmask.core.storage import SUFFIXES
    from unmask.workflows.reasons.export import TABLE_SUFFIXES, is_table, write_table
    from unmask.workflows.reasons.policy import Options
    from unmask.workflows.reasons.wording import read_wording

    files = list(outputs or ())
    if out and out.suffix.lower() in (*TABLE_SUFFIXES, *SUFFIXES) and not out.is_dir():
        files, out = [out, *files], None
    check_outputs(files, [model, data, background, wording], extra=TABLE_SUFFIXES)
    tables, reports = [file for file in files if is_table(file)], [file for file in files if not is_table(file)]
    for file in tables:
        refuse_other_table(file, "reason_1", "reasons")

    entries, notes = read_wording(wording)
    parts = options.QuestionOptions(parts=unit, groups=groups).arguments()["parts"]
    barred = options.split_names(barred)
    chosen = Options(adverse, count, entries, barred, parts, scale, advising.argument(), budget, seed)
    worded = [(list(map(str, entry.columns)), entry.text, entry.code) for entry in entries]
    arguments = vars(chosen) | {"wording": worded, "check": not no_check}
    keep = (id_column,) if id_column else ()
    request = Request(model, data, background, None, keep, sharing.rows_per_part, arguments, loading, reading.options())
    with _job_folder(out, files) as folder:
        with working():
            task = reasons_task(chosen, not no_check, notes)
            summary = run(task, request, folder, sharing.workers, sharing.scheduler)
            saved = [write_table(summary.frames(), file) for file in tables]
            result = summary.result(as_json or any(file.suffix.lower() == ".json" for file in reports))
        for file in [*([folder] if out else []), *saved]:
            print_saved(file)
        deliver(result, reports, as_json, expert)
    if summary.resumed:
        print(f"An earlier run had done {summary.resumed:,} of the rows.", file=sys.stderr)
    if not (out or files or as_json):
        print("To save every row's reasons, add -o reasons.csv.", file=sys.stderr)
    if failed := result.counts["failed"]:
        print(f"unmask: rows not explained: {failed:,}. The table's column 'problem' says why.", file=sys.stderr)
        raise Exit(3)


@contextmanager
def _job_folder(named: Path | None, files: list[Path]) -> Iterator[Path]:
    """The named folder; else one beside the first file, which stays until all is saved; else a temporary one."""
    if named:
        yield named.expanduser()
    elif not files:
        with TemporaryDirectory(prefix="unmask-") as temporary:
            yield Path(temporary)
    else:
        folder = files[0].expanduser().with_name(f"{files[0].name}.unfinished")
        try:
            yield folder
        except UnmaskError as error:
            if folder.exists():
                error.add_note(f"The rows so far are in {folder}. To start afresh, delete it.")
            raise
        shutil.rmtree(folder, ignore_errors=True)
