"""Audits one model's table: measures the checks that are not cached, judges all, and says what to remember."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime

from ondatra_tui.checks.analyzers.change import Baseline
from ondatra_tui.checks.check import Check, Level, Metric
from ondatra_tui.checks.clock import DAY, MICROS
from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.checks.measurement import Measurement, errored
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.engine import cache
from ondatra_tui.engine.cache import cache_key
from ondatra_tui.engine.inputs import SETTINGS, UNKNOWN, check_inputs_hash, needs_whole_fingerprint
from ondatra_tui.engine.options import RunContext
from ondatra_tui.engine.plan import StoredTable
from ondatra_tui.engine.results import evaluate_checks
from ondatra_tui.errors import InputError
from ondatra_tui.hashing import digest
from ondatra_tui.measure.isolation import KnownFailures
from ondatra_tui.measure.measurer import Measurer
from ondatra_tui.measure.periods import Change, PreviousTable
from ondatra_tui.measure.profiles import profiles_of
from ondatra_tui.measure.scope import with_null_columns
from ondatra_tui.measure.states import MIN_ROWS, StateKeeper
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.measure.unstored import estimated_size, unread_columns
from ondatra_tui.project.model import Model
from ondatra_tui.results import Note, NoteKind, Profile, TableVersion
from ondatra_tui.sources.reader import verify_check
from ondatra_tui.sql.types import Columns, fold
from ondatra_tui.store.connection import Connection, duckdb
from ondatra_tui.store.state.fingerprint import Fingerprint
from ondatra_tui.store.state.ledger import Ledger
from ondatra_tui.store.state.model_state import AggregateStates, Baselines, Cache, CachedMeasurements, ModelState
from ondatra_tui.write.staging import Delta, Staged
from ondatra_tui.write.writers import Write

_ROW_COUNT_CHANGE = Metric("row_count_change")


class Auditor:
    """Audits a model once. Before a write it has to `read_committed`, and then come `measure` and `judge`."""

    def __init__(
        self, context: RunContext, model: Model, conn: Connection, failures: KnownFailures, stored: StoredTable
    ) -> None:
        self.context = context
        self.model = model
        self.conn = conn
        self.failures = failures
        self.stored = stored
        self.clock = context.clock_of(model)
        self.ledger = context.contents.ledger(model.key, conn)
        self.previous = PreviousTable()
        self.version = stored.state.version if stored.state else TableVersion("", 0, (), "", "")
        """The table that is being audited."""
        self.cached = Cache()
        self.judged: dict[Check, MeasuredTable] = {}
        """The rows on which each check was measured: the table, a load's new rows, or a result that is held."""
        self._write = Write(needed=False)
        self._uncommitted = bool(context.session.dry_run)
        self._measurer: Measurer | None = None
        self._marks = dict(stored.state.marks) if stored.state else {}

    def prepare_quarantines(self) -> None:
        """Prepares the checks that the write itself applies. Raises InputError if one cannot read its inputs."""
        for check in self.model.quarantines:
            if self._prepare(check) is None:
                raise InputError(f"@quarantine: {self.failures.messages[check]}", check.line)

    def read_committed(self, delta: Delta | None, change: Change) -> None:
        """Takes from the committed rows what the state does not know: a new check's windows, and the baselines."""
        stored, state = self.stored, self.stored.state
        self._uncommitted |= self.model.kind.stores_rows
        if state is None or (stored.relation and stored.fingerprint is None):
            self.ledger.keep_only(())
            since = self.context.contents.rejected_since(self.model.key)
            self.previous = PreviousTable(Change.FIRST_BUILD, keys=self.model.keys, rejected_since=since)
            return
        if (stored.altered and state.kind.is_incremental) or not state.version.rows:
            change = Change.DATA  # after an empty table, every row is past the last commit
        previous = self._previous(state, change)
        if stored.relation and state.kind.stores_rows and (state.kind.is_incremental or not stored.altered):
            previous = previous._replace(baselines={**previous.baselines, **self._scan_committed(state, change)})
        if delta and not stored.altered:  # or else only the ledger can tell what has changed
            previous = previous._replace(added=delta.added, removed=delta.removed if delta.removed_rows else None)
        self.previous = previous

    def measure(self, write: Write, checks: Sequence[Check]) -> None:
        """Measures these checks on the table after a write. Without one, only those whose measurements are stale."""
        context, model, stored, state = self.context, self.model, self.stored, self.stored.state
        self._write = write
        if state and not write.needed:
            settings = state.inputs.get(SETTINGS)
            new_settings = (settings.fingerprint if settings else "") != context.project.config.settings_digest
            self.cached = cache.surviving(
                model, self.clock, state.cached, altered=stored.altered, new_settings=new_settings
            )
            checks = [check for check in checks if not cache.is_measured(context, model, check, self.cached, self.conn)]
            if not (checks or stored.altered):
                return
            self.previous = self._previous(state, Change.DATA if stored.altered else Change.NONE)
            if model.kind.is_view:
                context.make_macros(self.conn, model.reads)

        content = write.fingerprint if write.needed else Fingerprint.parse(stored.fingerprint or "")
        rows = content.rows if content and not write.needed else write.rows
        if write.needed and not (rows or model.kind.stores_rows):
            rows = estimated_size(self.conn, model.relation)
        self._measurer = self._measurer_of(model.relation, self.previous, self.ledger, rows, columns=write.columns)
        table = self._measurer.table
        if self.previous.change is Change.NONE:
            self._measure_checks(checks)
            self.version = replace(self.version, newest={**self.version.newest, **table.newest_times(scan=False)})
            return
        table.keeper = self._state_keeper(write)
        is_partial = not (content or needs_whole_fingerprint(context, model))
        unread = unread_columns(table, context.metrics_of(model)) if is_partial else ()
        hashed = {name: type_ for name, type_ in table.columns.items() if name not in unread}
        parts = () if content else Fingerprint.aggregates(hashed)
        table.anticipated = [*table.newest_aggregates(), *parts]
        self._measure_checks(checks)
        content = content or Fingerprint.from_aggregates(hashed, *map(table.aggregate(parts).__getitem__, parts))
        columns = tuple(table.columns.items())
        content = content.as_partial(columns, context.project.lineages[model.key]) if unread else content
        self.version = TableVersion(str(content), content.rows, columns, "", "", table.newest_times())
        self.cached |= {cache_key(model, check): CachedMeasurements((one,)) for check, one in write.set_aside.items()}
        if state and state.version.fingerprint == self.version.fingerprint:
            self.cached |= cache.carried_over(model, self.clock, state.cached, self.cached)
        else:
            self._marks = cache.marks_after_change(model, self._marks)

    def try_held(self, result: Staged) -> tuple[CheckResult, ...]:
        """The verdicts on a result that is held back."""
        self.read_committed(None, Change.EDIT)
        self._measure(self._measurer_of(result.relation, self.previous, self.ledger, result.rows), self.model.checks)
        self._marks = {}
        return self.judge()

    def judge(self) -> tuple[CheckResult, ...]:
        """Each check's verdict, given the marks and what the user accepts in this run."""
        model, options, measurer, cached = self.model, self.context.options, self._measurer, dict(self.cached)
        for key, committed in measurer.marks.items() if measurer else ():
            if committed:  # a mark never moves, so one that is there already comes last
                self._marks[key] = (*committed, *self._marks.get(key, ()))
        for name in self._write.loads.lacking:
            for metric in self.context.metrics_of(model):
                if PATTERNS[metric.pattern].column_may_be_missing and fold(metric.columns[0]) == fold(name):
                    lacks = Measurement(0, note=f"the delivery lacks the column {name}")
                    cached[metric.key] = CachedMeasurements((lacks,))
        discarded = measurer.emptied if measurer and model.key in options.discard else ()

        def accepts(check: Check, one: Measurement) -> bool:
            return check.level is Level.AUDIT and (check in options.accept.get(model.key, ()) or one.slice in discarded)

        return evaluate_checks(model, cached, self.clock.now, self._marks, "there were no rows to write", accepts)

    def state_to_commit(self, state: ModelState, results: Sequence[CheckResult]) -> ModelState:
        """The state with what later runs need of this audit. The ledger is brought up to date too."""
        state = replace(state, cached=self.cached, marks=cache.next_marks(self._marks, results, self.clock.now))
        if not (measurer := self._measurer):
            return state
        measurer.record()
        baselines, aggregates, keeper = state.baselines, state.aggregates, measurer.table.keeper
        if self._write.needed:
            baselines, aggregates = Baselines(), AggregateStates()
        if self._write.needed and keeper:
            aggregates = AggregateStates(self._basis(self.version.fingerprint), keeper.states)
        if not self.model.kind.stores_rows:  # its present rows cannot be read again
            baselines = baselines | measurer.runner.next_baselines
        cached = cache.trimmed(self.model, self.cached, results)
        return replace(state, cached=cached, ledger=self.ledger.coverage, baselines=baselines, aggregates=aggregates)

    @property
    def notes(self) -> list[Note]:
        texts = self._measurer.notes if self._measurer and self.previous.change is not Change.NONE else ()
        return [Note(NoteKind.WINDOW, text) for text in dict.fromkeys(texts)]

    @property
    def valid_until(self) -> datetime | None:
        """When the clock alone next calls for measuring: a window closes, or a deadline passes."""
        cutoffs = [cutoff for entry in self.cached.values() if (cutoff := entry.valid_between[1]) is not None]
        return self.clock.moment(min(cutoffs) - DAY * MICROS) if cutoffs else None

    def profiles(self, results: Sequence[CheckResult]) -> tuple[Profile, ...]:
        return profiles_of(self._measurer.table, self.version, results) if self._measurer else ()

    def _previous(self, state: ModelState, change: Change) -> PreviousTable:
        """The committed table as far as its state tells. That knows the whole table's row count without a scan."""
        baselines = {**state.baselines, _ROW_COUNT_CHANGE.key: state.version.rows}
        return PreviousTable(
            change,
            state.version.rows,
            {} if change is Change.NONE else baselines,
            state.version.newest,
            keys=self.model.keys,
            due=cache.due_windows(self.model, state, self.clock.now, unchanged=change is Change.NONE),
            rejected_since=self.context.contents.rejected_since(self.model.key),
        )

    def _scan_committed(self, state: ModelState, change: Change) -> dict[str, Baseline]:
        """Enters the windows of new checks in the ledger, and gives the baselines that need a scan."""
        model, columns = self.model, None if self.stored.altered else Columns(state.version.columns)
        previous, rules = PreviousTable(keys=model.keys), []
        measurer = self._measurer_of(model.relation, previous, self.ledger, label="the last commit", columns=columns)
        for check in model.checks:
            if (rule := check.rule) and (metric := rule.metric) != _ROW_COUNT_CHANGE:
                is_new = change is Change.DATA and measurer.lacks(metric) and not model.judges_new_rows(check)
                has_baseline = PATTERNS[metric.pattern].compare and not metric.window
                if (is_new or has_baseline) and self._prepare(check) is not None:
                    rules.append(rule)
        measurer.measure(rules)
        measurer.record()
        return measurer.runner.next_baselines

    def _measurer_of(
        self,
        relation: str,
        previous: PreviousTable,
        ledger: Ledger | None = None,
        rows: int = 0,
        label: str = "the table",
        columns: Columns | None = None,
    ) -> Measurer:
        columns = columns or self.conn.columns(relation)
        table = MeasuredTable(self.conn, relation, self.model.table, columns, self.clock, rows)
        table.uncommitted = self._uncommitted
        return Measurer(table, self.context.metrics_of(self.model), previous, ledger, self.failures, label)

    def _measure_checks(self, checks: Sequence[Check]) -> None:
        """Measures each check on the rows that it is about."""
        measurer, added, loads = self._measurer, self._write.delivered, self._write.loads
        assert measurer
        of_delta = [check for check in checks if added and self.model.judges_new_rows(check)]
        others = [check for check in checks if not (added and self.model.judges_new_rows(check))]
        lacking = {name: type_ for name, type_ in loads.lacking.items() if name not in measurer.table.columns}
        of_delivery = [check for check in others if lacking and check.level is Level.CONSTRAINT]
        self._measure(measurer, [check for check in others if not (lacking and check.level is Level.CONSTRAINT)])
        if added and of_delta:
            new_rows = self._measurer_of(added, PreviousTable(Change.DATA, added=added), label="the new rows")
            self._measure(new_rows, of_delta, whole=measurer)
        if of_delivery:  # a constraint reads NULL in the columns that the table lost with its latest delivery
            padded = with_null_columns(self.model.relation, lacking)
            self._measure(self._measurer_of(padded, self.previous, label="the delivery"), of_delivery)

    def _measure(self, measurer: Measurer, checks: Iterable[Check], whole: Measurer | None = None) -> None:
        """Caches the checks' measurements. If they are of new rows, `whole` measures the table that these joined."""
        model, prepared = self.model, []
        for check in checks:
            if check.rule and check.level is not Level.QUARANTINE:
                self.judged[check] = measurer.table
                if (inputs_hash := self._prepare(check)) is not None:
                    prepared.append((check, check.rule, inputs_hash))
                else:
                    error = errored(self.failures.messages[check])
                    self.cached[cache_key(model, check)] = CachedMeasurements((error,), UNKNOWN)
        old = self.stored.state.cached if self.stored.state else Cache()
        moved = {rule.metric for check, rule, hashed in prepared if cache.inputs_changed(model, check, old, hashed)}
        measured = measurer.measure([rule for _, rule, _ in prepared], moved)
        for check, rule, inputs_hash in prepared:
            ones, _, valid_between, _ = measured[rule.metric]
            if whole:
                ones = tuple(whole.with_untimed_rows(rule.metric, list(ones), judge=False))
            self.cached[cache_key(model, check)] = CachedMeasurements(ones, inputs_hash, valid_between)

    def _prepare(self, check: Check) -> str | None:
        """Creates the macros that a check calls, and gives the hash of its inputs. None if either fails."""

        def prepare() -> str:
            if check.key in self.model.check_reads:
                self.context.make_macros(self.conn, self.model.reads_of(check))
                verify_check(self.conn, self.context.project, self.model, check)
            return check_inputs_hash(self.context, self.model, check, self.conn)

        return self.failures.attempt(self.conn, check, prepare)

    def _state_keeper(self, write: Write) -> StateKeeper | None:
        """What measures a large incremental table from the aggregate states that were committed with it."""
        model, old, delta = self.model, self.stored.state, write.delta
        if not model.kind.is_incremental or write.rows < MIN_ROWS:
            return None
        same_columns = write.fingerprint is not None  # it is known only if the load left the columns as they were
        if not (old and delta and same_columns and old.aggregates.basis == self._basis(self.stored.fingerprint)):
            return StateKeeper(model.relation, model.keys, self._macros(), {}, ())
        changes = [delta.added, delta.removed] if delta.removed and delta.removed_rows else [delta.added]
        return StateKeeper(model.relation, model.keys, self._macros(), old.aggregates.states, changes)

    def _basis(self, fingerprint: str | None) -> str:
        """A hash of the rows and columns, and of all that could give the same SQL another meaning."""
        settings = self.context.project.config.settings_digest, self.clock.zone, duckdb().__version__
        return digest(fingerprint, *settings, *sorted(self._macros()))

    def _macros(self) -> set[str]:
        """The names of all macros, since one may take the name of a built-in function."""
        return {*self.context.project.config.macros, *self.context.contents.macros}
