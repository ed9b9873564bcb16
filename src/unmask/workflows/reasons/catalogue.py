"""Divide a model's columns among the reasons that can be given, and those that are barred."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.core.schema import fold_name
from unmask.inputs.table.correlated import correlation_note
from unmask.inputs.table.derived.dependencies import computed_from
from unmask.inputs.table.grouping import ENOUGH_ROWS, group_columns, possible_siblings
from unmask.workflows.counterfactuals.unread import beside
from unmask.workflows.reasons.result import Reason
from unmask.workflows.reasons.wording import Entry


class Catalogue:
    """A later rule overrides an earlier one: one-hot columns, `parts`, the wording, and `barred`.

    `background` and `rows` are matched to the model. The rows only help a small background to show one-hot columns.
    Their other columns, `unread`, may be named without an error. `others` holds those of the background.
    """

    def __init__(
        self,
        background: pd.DataFrame,
        rows: pd.DataFrame,
        unread: Iterable[Any],
        others: pd.DataFrame,
        parts: Any,
        wording: Sequence[Entry],
        barred: Sequence[Any],
    ) -> None:
        self._background, self._unread = background, set(map(fold_name, unread))
        #: The background's barred columns that the model does not read.
        self.unread_barred = others.loc[:, others.columns.map(fold_name).isin(list(map(fold_name, barred)))]
        self._names = list(group_columns(background, "column")[0])
        table = background if len(background) > ENOUGH_ROWS else pd.concat([background, rows])
        separate = isinstance(parts, str) and parts == "column"
        self._one_hot = group_columns(table, "column" if separate else None)[0]
        groups, notes = group_columns(table, parts, len(background))
        self._groups = {name: group for name, group in groups.items() if [name] != [self._names[i] for i in group]}
        self.notes = list(notes)

        owners = {
            position: Reason(name, "", ())
            for name, group in (*self._one_hot.items(), *self._groups.items())
            for position in group
        }
        whole = {name: group for name, group in self._one_hot.items() if len({owners[i] for i in group}) == 1}
        owners |= self._worded(wording)
        if split := [name for name, group in whole.items() if len({owners[i] for i in group}) > 1]:
            raise InputError(
                f"The wording gives the one-hot columns of {listing(split[:1])} different reasons, so a row could get "
                f"the reason of a category that it is not in. Give {listing(split[:1])} one wording. If they are "
                'separate facts, pass parts="column" (--parts column).'
            )
        for name, group in self._barred(barred):
            shared = {owners[i].text for i in group} & {owner.text for i, owner in owners.items() if i not in group}
            self.notes += [
                f"{listing([name])} is barred, so it was taken out of the reason {listing([text])}."
                for text in sorted(shared)
            ]
            owners |= dict.fromkeys(group, Reason(name, "", (), barred=True))
        if not separate:
            self._refuse_unclear_dummies(table, owners)
        members = defaultdict(list)
        for position, owner in sorted(owners.items()):
            members[owner].append(position)

        #: In the order of the model's columns, which breaks ties.
        self.reasons = tuple(self._with_columns(owner, group) for owner, group in members.items())
        if clashes := [text for text, times in Counter(reason.text for reason in self.reasons).items() if times > 1]:
            raise InputError(f"{listing(clashes)} is the name of both a reason and a column. Reword the reason.")
        positions = dict(zip((reason.text for reason in self.reasons), members.values(), strict=True))
        #: Each reason's columns, as `parts` takes them.
        self.groups = {text: list(background.columns[group]) for text, group in positions.items()}
        if parts is None:
            self.notes += correlation_note(background, positions)

    def _refuse_unclear_dummies(self, table: pd.DataFrame, owners: dict[int, Reason]) -> None:
        """Ungrouped dummies would give away a barred one, or name a category that the row is not in."""
        single = [group[0] for group in self._one_hot.values() if len(group) == 1]
        for pair in possible_siblings(table, single):
            first, second = (owners[i] for i in pair)
            names = [self._names[i] for i in pair]
            if first.barred != second.barred:
                fix = "bar each of its columns"
            elif len(table) <= ENOUGH_ROWS and first != second and not first.barred:
                fix = f"pass over {ENOUGH_ROWS} background rows, or give its columns one wording"
            else:
                continue
            raise InputError(
                f"{listing(names[:1])} and {listing(names[1:])} are never both 1, but these {len(table):,} rows do not "
                f"show whether they are dummies of one category. If they are, {fix}. "
                'If they are separate facts, pass parts="column" (--parts column).'
            )

    def _with_columns(self, reason: Reason, group: list[int]) -> Reason:
        """A name such as "a + b" loses the columns that a later rule took from the group."""
        columns, text = tuple(self._names[i] for i in group), reason.text
        if not reason.worded and " + " in text:
            gone = {*self._names, *(name for name, own in self._one_hot.items() if own[0] not in group)} - set(columns)
            text = " + ".join(name for name in text.split(" + ") if name not in gone) or text
        return replace(reason, text=text, columns=columns)

    def _worded(self, wording: Sequence[Entry]) -> dict[int, Reason]:
        owners: dict[int, Reason] = {}
        found = [(entry, self._listed(entry)) for entry in wording]
        for entry, positions in found:
            if not (entry.text or entry.code):
                continue
            sharing = (i for other, group in found if other.code == entry.code for i in group)
            text = entry.text or " + ".join(self._names[i] for i in sorted(set(sharing)))
            owner = Reason(text, entry.code, (), worded=bool(entry.text))
            for position in positions:
                if (other := owners.setdefault(position, owner)) != owner:
                    raise InputError(
                        f"{entry.where} gives the column {listing([self._names[position]])} a second reason, "
                        f"{listing([text])}, after {listing([other.text])}. Keep one."
                    )
        return owners

    def _listed(self, entry: Entry) -> list[int]:
        """One cell of a table may list several columns."""
        positions = []
        for cell in entry.columns:
            whole = self._groups.get(cell) or self._find(cell)
            if whole is None:
                names = filter(None, map(str.strip, re.split(r"[,;|+\n]", str(cell))))
                whole = [i for name in names for i in self._require(name, entry.where)]
            positions += whole
        return positions

    def _barred(self, barred: Sequence[Any]) -> list[tuple[str, list[int]]]:
        """A column that spells out one choice with others is barred with them, as they would tell the same."""
        found: list[tuple[str, list[int]]] = []
        for name in barred:
            if not (positions := set(self._require(name, "barred"))):
                known = fold_name(name) in map(fold_name, self.unread_barred)
                blind = "" if known else " The background lacks it, so columns that are computed from it stay reasons."
                self.notes.append(f"{listing([name])} is barred, and the model does not read it.{blind}")
            found += [(label, group) for label, group in self._one_hot.items() if positions.intersection(group)]
        return [*dict(found).items(), *self._computed_from(dict(found))] if barred else []

    def _computed_from(self, barred: dict[str, list[int]]) -> list[tuple[str, list[int]]]:
        """The columns that follow from barred ones alone in the background. One-hot columns count as one."""
        labels, data = list(self._one_hot), self._background.reset_index(drop=True)
        data = data.set_axis(range(data.shape[1]), axis=1)
        columns = {
            label: data.groupby(group, dropna=False).ngroup().astype(str) if group[1:] else data[group[0]]
            for label, group in self._one_hot.items()
        }
        table = beside(pd.DataFrame(columns), self.unread_barred)
        labels, given = table.columns.tolist(), {*map(labels.index, barred), *range(len(labels), table.shape[1])}
        found = computed_from(table, given)
        self.notes += [
            f"In the background, {listing([labels[place]])} follows from {listing(labels[i] for i in sources)}, so it "
            "is barred too."
            for place, sources in found.items()
        ]
        return [(labels[place], self._one_hot[labels[place]]) for place in found]

    def _require(self, name: Any, where: str) -> list[int]:
        if (positions := self._find(name)) is None:
            close = get_close_matches(str(name)[:200], [*self._names, *self._one_hot, *self._groups], n=1)
            hint = f"Did you mean {close[0]!r}?" if close else f"The model reads {listing(self._names, 20)}."
            raise InputError(f"{where} names {listing([name])}, which is not a column. {hint}")
        return positions

    def _find(self, name: Any) -> list[int] | None:
        """The positions of a column or a group. Empty for a column that the model does not read; None if unknown."""
        columns, key = self._background.columns.tolist(), fold_name(name)
        if name in columns:
            return [columns.index(name)]
        if isinstance(name, int | np.integer) and 0 <= name < len(columns):
            return [int(name)]
        alike = [i for i, column in enumerate(columns) if key in (fold_name(column), fold_name(self._names[i]))]
        if len(alike) > 1:
            raise InputError(
                f"{listing([name])} could be any of {listing(columns[i] for i in alike)}. Spell it as one."
            )
        groups = [group for label, group in (*self._groups.items(), *self._one_hot.items()) if fold_name(label) == key]
        dummies = [
            i
            for i, column in enumerate(self._names)
            if column.startswith(f"{name}_") and self._background.iloc[:, i].isin([0, 1]).all()
        ]
        return alike or next(iter(groups), dummies) or ([] if key in self._unread else None)
