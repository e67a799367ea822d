"""Carrying out a plan inside a transaction, up to the point where the checks take over."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache

from ondatra_tui.engine.options import Options
from ondatra_tui.engine.plan import Plan, Stored
from ondatra_tui.errors import Invalid
from ondatra_tui.project.model import Kind
from ondatra_tui.results import Note, NoteKind, Remedy
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.text import counted
from ondatra_tui.warehouse import fingerprint
from ondatra_tui.warehouse.difference import difference
from ondatra_tui.warehouse.loading import Delta, Load, WouldDamage
from ondatra_tui.warehouse.session import Transaction
from ondatra_tui.warehouse.staging import Staged, check_keys, stage_result, stakes, with_cursor_variable
from ondatra_tui.warehouse.state import Baseline


@dataclass(frozen=True)
class Write:
    """What was done to the table, and is not committed yet."""

    rows: int = 0
    """How many it holds now, where that is known."""
    baselines: Mapping[str, Baseline] = field(default_factory=dict)
    delta: Delta | None = None
    """For a load. Otherwise every row is new."""
    touched: Callable[[], str] | None = None
    """Gives a relation of the rows whose windows have to be judged, however old they are."""
    content: str | None = None
    """Its fingerprint, if that is known without a scan."""
    happened: bool = True
    """False for a load that found nothing to write."""
    notes: tuple[Note, ...] = ()
    loaded_up_to: str | None = None
    late_columns: tuple[tuple[str, ...], ...] = ()


class Held(Exception):
    """The write would damage rows that may exist nowhere else. `trial` is the result that was held back."""

    def __init__(self, message: str, remedies: tuple[Remedy, ...], trial: Staged | None = None) -> None:
        super().__init__(message)
        self.remedies = remedies
        self.trial = trial


class Writer:
    def __init__(
        self,
        transaction: Transaction,
        stored: Stored,
        options: Options,
        baselines: Callable[[], Mapping[str, Baseline]],
    ) -> None:
        self.transaction = transaction
        self.cursor = transaction.cursor
        self.model = transaction.model
        self.stored = stored
        self.options = options
        self.baselines = baselines

    def carry_out(self, plan: Plan) -> Write:
        name = self.model.name
        match plan:
            case Plan.FOREIGN:
                raise self._held(f"{name} exists, and ondatra-tui did not build it", "replaces it")
            case Plan.DROPPED:
                rows = counted(self.stored.state.version.rows if self.stored.state else 0, "accumulated row")
                raise self._held(f"another program dropped {name}, which had {rows}. Restore it", "builds it anew")
            case Plan.GUARD | Plan.LEFT_KIND:
                return self._guarded_rebuild(plan)
            case Plan.LOAD:
                return self._load()
        return self._replace()

    def _held(self, why: str, refresh: str, trial: Staged | None = None, *, forward: bool = False) -> Held:
        command = f"`ondatra-tui run {self.model.name}"
        if self.model.key in self.options.forward_only:
            why = f"--forward-only is refused, as the rows cannot be kept: {why}"
        lines = [f"{why}.", f"{command} --full-refresh` {refresh}."]
        if forward:
            lines.append(f"{command} --forward-only` keeps the rows, and applies the new logic from here.")
        elif trial:
            lines.append("--forward-only cannot keep the rows here.")
        return Held("\n".join(lines), (Remedy.FULL_REFRESH, Remedy.FORWARD_ONLY)[: 1 + forward], trial)

    def _replace(self) -> Write:
        model, baselines = self.model, self.baselines()
        rows = with_cursor_variable(self.cursor, model, lambda: self.transaction.replace(model.query), resume=False)
        if model.kind.accumulates:
            check_keys(self.cursor, model, self._table(rows or 0), "the result")
        # With no newest value committed, all rows are past it.
        was_empty = self.stored.state is not None and not self.stored.state.version.rows
        return Write(rows or 0, baselines, touched=(lambda: model.relation) if was_empty else None)

    def _replace_with(self, result: Staged) -> Write:
        baselines = self.baselines()
        self.transaction.replace(f"FROM {result.relation}")
        return Write(result.rows, baselines)

    def _table(self, rows: int | None = None) -> Staged:
        rows = fingerprint.rows_in(self.stored.content or "") if rows is None else rows
        return Staged(self.model.relation, self.cursor.columns(self.model.relation), rows)

    def _guarded_rebuild(self, plan: Plan) -> Write:
        assert self.stored.state
        table, result = self._table(), stage_result(self.transaction, resume=False)
        lost, waiting, cause, waiting_rows = stakes(self.cursor, table, result)
        if plan is Plan.GUARD and not lost and not (waiting and self.options.cautious):
            touched = (lambda: f"({waiting_rows})") if waiting else None
            return replace(self._replace_with(result), touched=touched)
        edit = "an edit upstream" if self.model.logic == self.stored.state.logic else "this edit"
        what = f"the change from {self.stored.state.kind} to {self.model.kind}" if plan is Plan.LEFT_KIND else edit
        why = f"{what} puts {lost:,} of {counted(table.rows, 'stored row')} at stake"
        why += f" ({cause})" if cause else ""
        why += f", and {_waiting(waiting)}"
        raise self._held(why, "rebuilds the table", result, forward=self.model.kind.accumulates)

    def _load(self) -> Write:
        state, table = self.stored.state, self._table()
        assert state
        forward = self.model.key in self.options.forward_only
        self._check_stored_keys(table, values=forward)
        result = stage_result(self.transaction, resume=table.rows > 0)
        if result.rows and not table.rows:
            return self._into_empty(result)
        loaded_up_to = self._highest_cursor() if forward else state.loaded_up_to
        nothing = Write(happened=False, loaded_up_to=loaded_up_to, late_columns=state.late_columns)
        if not result.rows:
            return replace(nothing, notes=self._skipping(None, loaded_up_to) if forward else ())
        try:
            load = Load(self.transaction, table, result)
            delta = load.delta(loaded_up_to, state.late_columns)
        except WouldDamage as error:
            why = f"{error}. That puts {counted(table.rows, 'stored row')} at stake, and {_waiting(result.rows)}"
            raise self._held(why, "rebuilds the table", result) from None
        nothing = replace(nothing, notes=delta.notes + (self._skipping(load, loaded_up_to) if forward else ()))
        if not delta.added_rows and not delta.removed_rows and not load.new_columns:
            return nothing
        baselines = self.baselines()
        load.write(delta)
        return Write(
            rows=table.rows + delta.added_rows - delta.removed_rows,
            baselines=baselines,
            delta=delta,
            touched=cache(lambda: self._touched(load, delta)),
            content=self._content(delta),
            notes=nothing.notes,
            loaded_up_to=loaded_up_to,
            late_columns=(*state.late_columns, load.new_columns) if load.new_columns else state.late_columns,
        )

    def _check_stored_keys(self, table: Staged, *, values: bool) -> None:
        """Without its keys and its cursor, no stored row would be recognised. Another program may have dropped them."""
        try:
            if table.rows:
                check_keys(self.cursor, self.model, table if values else table._replace(rows=0), "the stored table")
        except Invalid as error:
            raise self._held(str(error), "rebuilds the table") from None

    def _skipping(self, load: Load | None, loaded_up_to: str | None) -> tuple[Note, ...]:
        if loaded_up_to is None:
            return ()
        skipped = load.rows_up_to(loaded_up_to) if load else 0
        text = f"takes all up to {self.model.cursor} = {loaded_up_to} as loaded, which skips {counted(skipped, 'row')}"
        return (Note(NoteKind.ROWS, text, skipped),)

    def _into_empty(self, result: Staged) -> Write:
        """An empty table takes the result's types."""
        delta = Delta(result.relation, result.rows)
        return replace(self._replace_with(result), delta=delta, touched=lambda: result.relation)

    def _highest_cursor(self) -> str | None:
        model = self.model
        if model.kind is not Kind.APPEND or model.keys or not model.cursor:
            return None
        highest: str | None = self.cursor.value(
            f"SELECT max({identifier(model.cursor)})::VARCHAR FROM {model.relation}"
        )
        return highest

    def _touched(self, load: Load, delta: Delta) -> str:
        """A replaced group may hold rows that did not change, and their windows were judged before."""
        if not delta.removed or not delta.removed_rows:
            return delta.added
        return difference(self.cursor, delta.added, delta.removed, load.columns).table

    def _content(self, delta: Delta) -> str | None:
        added = fingerprint.take(self.cursor, delta.added)
        removed = fingerprint.take(self.cursor, delta.removed) if delta.removed and delta.removed_rows else None
        return fingerprint.moved(self.stored.content or "", added, removed)


def _waiting(rows: int) -> str:
    return f"{counted(rows, 'row')} {'is' if rows == 1 else 'are'} waiting"
