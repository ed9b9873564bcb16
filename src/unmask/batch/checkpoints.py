"""The folder from which a job resumes. Parquet readers pass over names that start with a dot or an underscore."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from unmask.batch.explainer import ChunkResult
from unmask.batch.fingerprint import DERIVED, same_outputs
from unmask.batch.output_schema import merge
from unmask.core.errors import InputError, listing
from unmask.core.storage import load
from unmask.report.files import atomic_write
from unmask.workflows.check.result import Check

BAD_ROWS, SUMMARY = "_bad_rows.jsonl", "_summary.json"


class JobFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._state = path / "_unmask"
        self._job_file = self._state / "job.json"

    def check_resumable(self, job: dict[str, Any]) -> None:
        """Refuse a folder that holds anything but this job, as far as it is known. Changes nothing."""
        with self._handling_errors():
            if not self._job_file.exists():
                present = self.path.iterdir() if self.path.exists() else ()
                if others := sorted({file.name for file in present} - {self._state.name, ".DS_Store"}):
                    raise InputError(
                        f"{self.path} holds {listing(others, 3)}, and no job of unmask's. Name a new or empty folder."
                    )
                return
            saved, job = self._read(self._job_file), json.loads(json.dumps(job))
        changes = [
            _describe_change(name, saved.get(name), value)
            for name, value in job.items()
            if not (same_outputs(saved.get(name), value) if name == "answers" else saved.get(name) == value)
        ]
        if changes:
            raise InputError(
                f"{self.path} holds a job that cannot be resumed, as {'; '.join(changes[:4])}. Run it as it was "
                "begun, or name a new folder."
            )

    @contextmanager
    def locked(self, job: dict[str, Any]) -> Iterator[None]:
        """Lock the folder. SQLite gives a lock on every platform, which goes with the process however it ends."""
        with self._handling_errors():
            self._state.mkdir(parents=True, exist_ok=True)
            lock = sqlite3.connect(self._state / "lock", timeout=1)
        with closing(lock):
            with self._handling_errors():
                lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
                self.check_resumable(job)
                for partial_file in [*self.path.glob(".unmask-*"), *self._state.glob(".unmask-*")]:
                    partial_file.unlink()
            if not self._job_file.exists():
                self._write(self._job_file, [json.dumps(job).encode()])
            yield

    def missing_rows(self, index: int, rows: int) -> list[int] | None:
        """The rows that a part lacks. None unless it is there, as it was written, and accounts for `rows` rows."""
        parquet, record_file = self._files(index)
        if not (parquet.exists() and record_file.exists()):
            return None
        record = self.record(index)
        if parquet.stat().st_size != record["bytes"] or record["rows"] + len(record["bad"]) != rows:
            return None
        return [bad["row"] for bad in record["bad"]]

    def amend(self, index: int, retried: ChunkResult) -> None:
        """Add to a saved part the outcome of another try at the rows that it lacks."""
        record = self.record(index)
        with self._handling_errors():
            parquet = self._files(index)[0].read_bytes()
        sizes, notes = Counter(record["sizes"]), Counter(record["notes"])
        sizes.update(retried.sizes)
        notes.update(retried.notes)
        checks = {row: self.check(row) for row in record["checked"]} | retried.checks
        result = replace(retried, rows=record["rows"] + retried.rows, sizes=sizes, notes=notes)
        self.save(index, replace(result, parquet=merge(parquet, retried.parquet), checks=dict(sorted(checks.items()))))

    def save(self, index: int, result: ChunkResult) -> None:
        """The Parquet file comes last, so that the rest is there whenever it is."""
        parquet, record_file = self._files(index)
        for row, check in result.checks.items():
            self._write(self._state / f"check-{row}.json", [check.to_json().encode()])
        record = {name: getattr(result, name) for name in ("rows", "bad", "sizes", "notes")}
        self._write(
            record_file, [json.dumps(record | {"bytes": len(result.parquet), "checked": list(result.checks)}).encode()]
        )
        self._write(parquet, [result.parquet])

    def record(self, index: int) -> dict[str, Any]:
        with self._handling_errors():
            return self._read(self._files(index)[1])

    def part(self, index: int) -> Path:
        return self._files(index)[0]

    def check(self, row: int) -> Check:
        return load(self._state / f"check-{row}.json")

    def reopen(self) -> None:
        with self._handling_errors():
            (self.path / SUMMARY).unlink(missing_ok=True)

    def finish(self, parts: int, summary: dict[str, Any]) -> None:
        """The summary comes last: it is there only when every row has been tried."""
        bad = (row for index in range(parts) for row in self.record(index)["bad"])
        self._write(self.path / BAD_ROWS, (json.dumps(row).encode() + b"\n" for row in bad))
        self._write(self.path / SUMMARY, [json.dumps(summary, indent=1).encode()])

    def _files(self, index: int) -> tuple[Path, Path]:
        return self.path / f"part-{index:08}.parquet", self._state / f"part-{index:08}.json"

    def _read(self, path: Path) -> dict[str, Any]:
        try:
            return dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError) as error:
            raise InputError(f"{path} is damaged, so the job cannot be resumed. Name a new folder.") from error

    def _write(self, path: Path, pieces: Iterable[bytes]) -> None:
        with self._handling_errors(), atomic_write(path) as temporary, temporary.open("wb") as file:
            file.writelines(pieces)

    @contextmanager
    def _handling_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            if getattr(error, "sqlite_errorname", None) == "SQLITE_BUSY":
                raise InputError(f"Another run is writing to {self.path}. Wait for it to end, or stop it.") from None
            raise InputError(
                f"The folder {self.path} cannot be used: {getattr(error, 'strerror', None) or error}. Put that "
                "right and run the command again, or name another folder."
            ) from error


def _describe_change(name: str, old: Any, new: Any) -> str:
    if name == "answers":
        return "the model answers differently"
    if name == "the result's columns" and old and old[0] != new[0]:  # the data, model and options are the same
        was, now = (listing(part for part in a if part not in b) for a, b in ((old[0], new[0]), (new[0], old[0])))
        if was and now:
            return f"it was begun with a version of unmask that wrote the columns {now} as {was}"
    if name in DERIVED:
        return f"{name} changed"
    return f"{name} was {json.dumps(old)[:80]} and is now {json.dumps(new)[:80]}"
