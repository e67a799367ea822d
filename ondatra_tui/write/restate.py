"""Restates some days of an incremental model, and carries the difference to the incremental models downstream.

The restated model's rows of those days become what its query gives for them. A model downstream has its query evaluated
without a cursor filter, before and after that, and only the keys or groups in which the two results differ are touched.
"""

from collections.abc import Mapping
from datetime import date, timedelta
from functools import cached_property
from typing import NamedTuple

from ondatra_tui.compare.prefilter import without_equal_parts
from ondatra_tui.compare.row_diff import difference, differs, matched, minus, names, same, sort_key, union, unmatched
from ondatra_tui.errors import InputError
from ondatra_tui.project.model import Kind
from ondatra_tui.results import Note, NoteKind
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.types import Columns
from ondatra_tui.store.connection import Connection
from ondatra_tui.text import pluralize
from ondatra_tui.write.column_types import common_type
from ondatra_tui.write.cursor import has_window, may_read_watermark, stage_result
from ondatra_tui.write.holds import lost_rows, rebuild_impact, shrinking
from ondatra_tui.write.kinds import IncrementalLoad
from ondatra_tui.write.loader import Loader
from ondatra_tui.write.plan import Action, Days, Repair
from ondatra_tui.write.quarantine import FAILED_CHECKS
from ondatra_tui.write.staging import Delta, Staged, sample_line
from ondatra_tui.write.writers import Write

_PARTS = 100_000


class RowSets(NamedTuple):
    """Compares rows on the `compared` columns, and groups them by `identity`. Without that, all rows are one group."""

    conn: Connection
    compared: Mapping[str, str]
    identity: Mapping[str, str]

    @property
    def same_identity(self) -> str:
        """The condition that the rows a and b are of one group."""
        equal = "TRY_CAST(a.{0} AS {1}) IS NOT DISTINCT FROM TRY_CAST(b.{0} AS {1})"
        return " AND ".join(equal.format(identifier(name), type_) for name, type_ in self.identity.items()) or "true"

    def staged(self, rows: str) -> str:
        return self.conn.stage(f"FROM {rows}")[0]

    def minus(self, rows: str, others: str) -> str:
        return minus(self.conn, rows, others, self.compared)

    def within(self, rows: str, others: str) -> str:
        return matched(rows, others, self.same_identity)

    def outside(self, rows: str, others: str, condition: str = "true") -> str:
        return unmatched(rows, others, f"{self.same_identity} AND {condition}")


class Replacement(IncrementalLoad):
    """A load that takes out any stored rows, and not whole keys or groups."""

    narrows = False

    def delete(self, removed: str) -> None:
        table, identifying = self.model.relation, self.model.identifying_columns
        values = ", ".join([*map(identifier, dict.fromkeys(identifying)), f"{sort_key(self.columns)} AS _ondatra_row"])
        gone = f"(SELECT DISTINCT {values} FROM {removed}) AS b"
        match = " AND ".join(filter(None, [same(identifying), f"{sort_key(self.columns, 'a.')} = b._ondatra_row"]))
        equal, _ = self.conn.stage(f"SELECT a.* FROM {table} AS a SEMI JOIN {gone} ON {match}")
        twins = minus(self.conn, equal, removed, self.columns, None)  # copies of a removed row that have to stay
        self.conn.rows(f"DELETE FROM {table} AS a USING {gone} WHERE {match}")
        self.conn.rows(f"INSERT INTO {table} BY NAME FROM {twins}")


class Restater(Loader):
    """Replaces stored rows by the right ones. A subclass says which rows those are."""

    @property
    def repair(self) -> Repair:
        assert self.plan.repair
        return self.plan.repair

    @cached_property
    def _pending(self) -> Days | None:
        """The stored days that late changes upstream have yet to reach."""
        return self._late_change.days(self._watermark.sql or "") if self._late_change else None

    def _take(self, *taken: Days) -> None:
        """Forgets the changes to these days that loads have missed. A model with a key still steps back for them."""
        missed, pending = self.loads.missed, None if self.model.keys else self._pending
        if missed and any(days.covers(Days(*missed)) for days in taken):
            self.loads = self.loads._replace(missed=None)
        self.takes_late &= bool(pending and any(days.covers(pending) for days in taken))

    def _replacement(self, result: Staged) -> tuple[IncrementalLoad, RowSets, str]:
        """The load, the means to compare its rows, and each row as last delivered, in the table or in quarantine."""
        result = result if result.rows else self._table.emptied()  # an empty result's columns say nothing
        load = self._aligned(Replacement, result)
        stamps = result.stamps(self.conn, self.model)
        compared = {name: type_ for name, type_ in load.brought.items() if name not in stamps} or load.brought
        sets = RowSets(self.conn, compared, {name: load.columns[name] for name in self._identity})
        stored = f"(SELECT *, NULL::VARCHAR[] AS {FAILED_CHECKS} FROM {load.stored})"
        if self.quarantine and self.quarantine.stored:
            aside = load.conformed(self.quarantine.stored, FAILED_CHECKS)
            stored = union(sets.outside(stored, aside) if self.model.unique_key else stored, aside)
        return load, sets, stored

    @property
    def _identity(self) -> tuple[str, ...]:
        """The columns whose values say which rows belong together."""
        column = self.model.cursor_column or self.model.time_column(self._table.columns)
        return self.model.keys or ((column,) if column else ())

    def _skipped(self, rows: str) -> str | None:
        """SQL for the rows that are not loaded yet, and that the cursor would pass if only `rows` were."""
        model = self.model
        if not (model.cursor_column and may_read_watermark(model) and self.repair.behind):
            return None
        type_ = self._table.columns[model.cursor_column]
        cursor = f"TRY_CAST({identifier(model.cursor_column)} AS {type_})"
        loaded = self._watermark.text
        ahead = f"{cursor} > {literal(loaded)}::{type_}" if loaded else "true"
        highest = self.conn.value(f"SELECT max({cursor})::VARCHAR FROM {rows} WHERE {ahead}")
        return highest and f"({ahead} AND {cursor} <= {literal(highest)}::{type_})"

    def _exchange(self, load: IncrementalLoad, sets: RowSets, stored: str, right: str) -> Write:
        """The least change that turns the `stored` rows into the `right` ones, less those that go into quarantine."""
        old, new = sets.minus(stored, right), sets.minus(right, stored)
        added = Staged.of(self.conn, f"SELECT {names(load.columns)} FROM {new}", load.columns)
        removed = f"(SELECT {names(load.columns)} FROM {old} WHERE {FAILED_CHECKS} IS NULL)"
        if self.quarantine:
            leaving = f"(FROM {old} WHERE {FAILED_CHECKS} IS NOT NULL)"
            added, offenders = self.quarantine.exchange(load, leaving, added, self._is_restated)
            if self.model.unique_key:
                removed = sets.outside(removed, offenders, load.is_older("a", "b"))
                removed = union(sets.outside(removed, added.relation), sets.within(load.stored, added.relation))
        delta = Delta(added.relation, added.rows, *self.conn.stage(f"FROM {removed}"))
        self.repair.exchanged = delta.removed or "", delta.added
        return self._writing(load, delta)

    @property
    def _is_restated(self) -> str:
        """SQL for whether a stored row gives way to the result whatever that holds."""
        return "false"


class DaysRestater(Restater):
    """Replaces the rows of some days by what the query gives for them now."""

    @property
    def _is_restated(self) -> str:
        return self.repair.days.contain(self.repair.days.by or "", self._table.columns)

    def _stage(self) -> Write:
        self._check_stored_keys()
        table, inside, by = self._table, self._is_restated, identifier(self.repair.days.by or "")
        if self.conn.value(f"SELECT count({by}) > 0 AND count(TRY_CAST({by} AS DATE)) = 0 FROM {table.relation}"):
            raise InputError(f"{by} holds no ISO dates, and --by needs a date or a timestamp")
        is_archived = self.plan.action is Action.RELEASE
        result = table._replace(rows=0) if is_archived else self._vetted(self._delivered(table, inside))
        load, sets, stored = self._replacement(result)
        right, restated = load.offered, f"(FROM {stored} WHERE {inside})"
        if self.model.unique_key:  # a row that is stored under another day moves, unless that one is a newer version
            elsewhere = f"(FROM {stored} WHERE NOT {inside})"
            right = sets.staged(sets.outside(right, elsewhere, load.is_older("a", "b")))
            restated = union(restated, sets.within(elsewhere, right))
        if not self.plan.discard:
            self._check_loss(Staged.of(self.conn, f"FROM {table.relation} WHERE {inside}"), result)
        self._take(self.repair.days)
        return self._exchange(load, sets, sets.staged(restated), right)

    def _delivered(self, table: Staged, inside: str) -> Staged:
        """The query's rows of the days, with those that have moved out of them and those that must not be skipped."""
        result, key = stage_result(self.transaction, where=inside), self.model.unique_key
        wanted = list(filter(None, [self._skipped(result.relation) if result.rows else None]))
        sets = RowSets(self.conn, {}, {name: table.columns[name] for name in key})
        if key and all(name in result.columns for name in key):
            gone = sets.staged(sets.outside(f"(FROM {table.relation} WHERE {inside})", result.relation))
            doubled = sets.staged(sets.within(f"(FROM {table.relation} WHERE NOT {inside})", result.relation))
            if self.conn.count(union(gone, doubled)):
                wanted.append(f"EXISTS (FROM {union(gone, doubled)} AS b WHERE {sets.same_identity})")
        if not wanted:
            return result
        others = stage_result(self.transaction, where=f"NOT {inside} AND ({' OR '.join(wanted)})").relation
        rows = result.relation
        if key and not (self.model.kind is Kind.MERGE and self.model.cursor_column):
            rows = sets.outside(rows, sets.within(others, doubled))  # the stored row was first, and is still given
        return Staged.of(self.conn, f"FROM {union(rows, sets.outside(others, doubled) if key else others)}")

    def _check_loss(self, stored: Staged, result: Staged) -> None:
        """Holds the write if the query no longer gives some of the days' rows."""
        if self.quarantine:
            result = self.quarantine.both_sides(stored, result)[1]
        if not (lost := lost_rows(self.conn, self.model, stored, result) if result.rows else stored.rows):
            return
        day = f"TRY_CAST({identifier(self.repair.days.by or '')} AS DATE)"
        sides = f"SELECT {day} AS day, 1 AS old, 0 AS new FROM {stored.relation}"
        sides += f" UNION ALL SELECT {day}, 0, 1 FROM {result.relation}" if result.rows else ""
        counts = f"SELECT day::VARCHAR, sum(old) AS old, sum(new) AS new FROM ({sides}) GROUP BY 1"
        why = f"its query no longer gives {lost:,} of the {pluralize(stored.rows, 'stored row')} of those days"
        if days := self.conn.rows(f"FROM ({counts}) WHERE new < old ORDER BY 1 ASC"):
            why += f": {shrinking(days)}"
        self._hold(f"{why}.\nRestore their source, or add --discard to lose them", {})


class DownstreamRestater(Restater):
    """Applies to the stored rows the difference between the query's results before and after a restatement."""

    def _stage(self) -> Write:
        self._check_stored_keys()
        table, before, after = self._table, self.repair.before, stage_result(self.transaction)
        assert before
        stamps = after.stamps(self.conn, self.model)
        if any(name in stamps for name in self._identity):  # each row is a snapshot of a past state
            self._take()
            return Write(needed=False)
        time = self.model.time_column(table.columns)
        taken = self._missed_days() if time else []
        missed = " OR ".join(days.contain(time or "", table.columns) for days in taken)
        raw, touched = self._touched(before, after, missed)
        result = self._vetted(Staged.of(self.conn, f"FROM {raw.within(after.relation, touched)}"))
        load, sets, stored = self._replacement(result)
        stored = sets.staged(raw.within(stored, touched))
        earlier = load.conformed(before._replace(relation=raw.within(before.relation, touched)))
        if missed:  # it is known to be wrong there, so what is stored stands in for the earlier result
            given = f"(FROM {load.offered} WHERE {missed})"
            earlier = union(
                sets.outside(earlier, given), f"(SELECT {names(load.columns)} FROM {sets.within(stored, given)})"
            )
        self._take(*taken)
        write = self._exchange(load, sets, stored, self._patched(load, sets, stored, earlier))
        self._note_rows_left(after, raw, touched)
        return write

    def _touched(self, before: Staged, after: Staged, missed: str) -> tuple[RowSets, str]:
        """The groups that have to be looked at, and the means to find their rows in either result."""
        types = Columns(
            (name, common_type(self.conn, name, before.side(name), after.side(name)) or "VARCHAR")
            for name in after.columns
            if name in before.columns
        )
        sets = RowSets(self.conn, types, {name: types[name] for name in self._identity if name in types})
        time = self.model.time_column(types)
        part = f"TRY_CAST({identifier(time)} AS DATE)" if time else f"hash({names(sets.identity or types)}) % {_PARTS}"
        left, right = without_equal_parts(self.conn, before.relation, after.relation, types, part)
        groups = f"(SELECT {names(types)} FROM {difference(self.conn, left, right, types).table})"
        wanted = " OR ".join(filter(None, [missed, self._skipped(groups)])) or "false"
        return sets, sets.staged(union(groups, f"(SELECT {names(types)} FROM {after.relation} WHERE {wanted})"))

    def _missed_days(self) -> list[Days]:
        """The spans of days with a change that no load has taken, if the restated days are among them."""
        days, missed = self.repair.days, self.plan.loads.missed
        spans = filter(None, [missed and Days(*missed), self._pending])
        earliest = min(days.first.replace(day=1), days.first - timedelta(days.first.weekday()))  # its month or week
        found = [span for span in spans if span.first <= days.last and earliest <= span.last]
        if self.repair.behind and not self.model.keys:  # a change stops such a load, which so records nothing
            found.append(Days(days.first, date.max if has_window(self.model) else days.last))
        return found

    def _note_rows_left(self, after: Staged, sets: RowSets, touched: str) -> None:
        """Notes the rows of the days that are not as the query gives them, and that the repair does not touch."""
        table, stamps = self._table, after.stamps(self.conn, self.model)
        days, time = self.repair.days._replace(by=None), self.model.time_column(table.columns)
        shared = [name for name in sets.compared if name in table.columns and name not in stamps]
        if not (time and time in sets.compared and shared):
            return
        inside = days.contain(time, table.columns)
        stored, given = (
            Staged.of(self.conn, f"SELECT {names(shared)} FROM {sets.outside(rows.relation, touched)} WHERE {inside}")
            for rows in (table, after)
        )
        impact = rebuild_impact(self.conn, stored, given)
        rows = max(impact.rows_lost, 0 if self.repair.behind or self.quarantine else impact.rows_added)
        if not rows:
            return
        command = days.command(self.model) + (" --discard" if lost_rows(self.conn, self.model, stored, given) else "")
        text = f"differs from its query in {pluralize(rows, 'row')} of {days} that the repair does not touch"
        cause = "as when their sources are gone, or a load has carried the change and deleted no key"
        self.notes.append(Note(NoteKind.ROWS, f"{text}, {cause}; `{command}` takes what it gives now", rows))

    def _patched(self, load: IncrementalLoad, sets: RowSets, stored: str, before: str) -> str:
        """The right rows for the touched groups. Raises Held where the stored ones are not what the query gave."""
        after, trusted = load.offered, self._has_present_logic(load)
        if self.model.unique_key:
            before, after = _rebased(load, sets, f"(FROM {stored} WHERE {trusted})", before)
        unloaded, extra = sets.minus(before, stored), sets.minus(stored, before)
        if not self.conn.count(union(unloaded, extra)):
            return after
        odd = sets.staged(
            union(sets.minus(unloaded, after), sets.outside(unloaded, stored), sets.outside(extra, before))
        )
        differing = sets.within(union(sets.minus(stored, after), sets.minus(after, stored)), odd)
        doubtful = f"(FROM {sets.within(stored, differing)} WHERE {trusted} AND NOT {self._is_due()})"
        if not self.plan.discard and (example := sample_line(self.conn, sets.identity or sets.compared, doubtful)):
            why = f"the right rows cannot be told, since its query did not give the stored ones at {example}"
            self._hold(f"{why}.\nIf their sources are all there, add --discard to take what it gives now", {})
        patched = union(sets.minus(after, unloaded), sets.minus(extra, sets.minus(after, before)))
        replaced = sets.within(after, odd) if self.repair.behind else sets.within(sets.within(after, odd), stored)
        return sets.staged(union(sets.outside(patched, odd), replaced))

    def _is_due(self) -> str:
        """SQL for whether the next load would overwrite a stored row anyway."""
        if not self.repair.behind or self.model.kind is Kind.APPEND:
            return "false"
        cursor, loaded = self.model.cursor_column, self._watermark.sql
        return f"({identifier(cursor)} >= {loaded})" if cursor and loaded else "true"

    def _has_present_logic(self, load: IncrementalLoad) -> str:
        """SQL for whether a stored row was loaded after the last --forward-only."""
        cursor, forward = self.model.cursor_column, self.plan.loads.watermark
        return f"{identifier(cursor)} > {literal(forward)}::{load.columns[cursor]}" if cursor and forward else "true"


def _rebased(load: IncrementalLoad, sets: RowSets, stored: str, before: str) -> tuple[str, str]:
    """Both results, with the stored value in each cell that the restatement leaves alone."""
    key, cursor = names(load.keys), load.model.cursor_column
    newest = f"ORDER BY {identifier(cursor)} DESC" if cursor else ""
    before = sets.staged(f"(SELECT DISTINCT ON ({key}) * FROM {before} {newest})")
    all_three = (
        f"{load.conformed(load.delivery)} AS a JOIN {before} AS b USING ({key}) JOIN {stored} AS s USING ({key})"
    )
    sides = []
    for alias, rows in (("b", before), ("a", load.offered)):
        cells = (
            f"if({differs(f'a.{name}', f'b.{name}', type_)}, {alias}.{name}, s.{name}) AS {name}"
            for name, type_ in zip(map(identifier, load.columns), load.columns.values(), strict=True)
        )
        rebased = sets.staged(f"(SELECT {', '.join(cells)} FROM {all_three})")
        sides.append(union(rebased, sets.outside(rows, rebased)))
    return sides[0], sides[1]
