"""Measures metrics on one table, for both runs and backtests."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ondatra_tui.checks.change import (
    Category,
    Shape,
    combined,
    distribution_change,
    row_count_change,
    shape_query,
)
from ondatra_tui.checks.check import Measure
from ondatra_tui.checks.clock import Clock
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.checks.reading import Reading, Row, skipped
from ondatra_tui.checks.recipe import ROUNDED, Part, Recipe, Subject, count
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.sql.tokens import tokenize
from ondatra_tui.sql.types import Columns
from ondatra_tui.warehouse import rows
from ondatra_tui.warehouse.cursor import Cursor
from ondatra_tui.warehouse.scan import Figures, aggregate
from ondatra_tui.warehouse.scope import Grid, Scope
from ondatra_tui.warehouse.state import Baseline
from ondatra_tui.warehouse.whole import aggregate_whole

EMPTY_WINDOW = skipped("the window holds no rows")


class Gauge:
    """Builds and runs the queries that measure metrics on one table."""

    def __init__(self, cursor: Cursor, relation: str, alias: str, columns: Columns, clock: Clock) -> None:
        self.cursor = cursor
        self.columns = columns
        self.clock = clock
        self.scope = Scope(relation, identifier(alias))
        self.size = 0
        """How many rows there are, if that is known. It only chooses between ways to measure."""
        self._recipes: dict[Measure, Recipe | None] = {}
        self._whole: Figures = {}
        self._sizes: dict[tuple[object, ...], dict[int, int]] = {}

    def subject(self, measure: Measure) -> Subject:
        return Subject(measure.columns, measure.arguments, self.columns, self.clock)

    def recipe(self, measure: Measure) -> Recipe | None:
        """Raises Invalid if the table lacks a column, or has the wrong type in it."""
        if measure not in self._recipes:
            self._recipes[measure] = self._write_recipe(measure)
        return self._recipes[measure]

    def _write_recipe(self, measure: Measure) -> Recipe | None:
        pattern, subject = PATTERNS[measure.pattern], self.subject(measure)
        if measure.window:
            self.time(measure.window.column)
        if pattern.name != "column_exists":
            for column in measure.columns:
                self.columns.spelling(column)
        return pattern.recipe(subject) if pattern.recipe else None

    def time(self, column: str, aggregate: str = "") -> str:
        name = self.columns.spelling(column)
        return self.clock.micros(name, self.columns[name], aggregate)

    def whole(self, parts: Sequence[Part]) -> Figures:
        """These parts over all rows. Each is measured once, so asking for many early saves scans later."""
        if missing := [part for part in parts if part not in self._whole]:
            self._whole |= aggregate_whole(self.cursor, self.scope, missing, self.columns, self.size)
        return self._whole

    def shared_parts(self, measures: Sequence[Measure]) -> list[Part]:
        """What these measures need of the scan over all rows."""
        recipes = (self.recipe(measure) for measure in measures if not measure.window and not measure.where)
        return [part for recipe in recipes if recipe and not recipe.derived for part in recipe.parts]

    def read(self, measures: Sequence[Measure], grid: Grid | None) -> dict[str, list[Reading]]:
        """A reading for each of the grid's buckets, or one of the whole table. No change pattern is read alone."""
        scans: dict[tuple[str | None, str | None], dict[str, Recipe]] = {}
        readings: dict[str, list[Reading]] = {}
        for measure in measures:
            if recipe := self.recipe(measure):
                scans.setdefault((measure.where, recipe.derived), {})[measure.key] = recipe
            else:
                scope = self._scope(measure, grid)
                readings[measure.key] = [self._golden(measure, scope.one(bucket)) for bucket in scope.buckets]
        for (where, _), recipes in scans.items():
            readings |= self._scan(self.scope._replace(where=where, grid=grid), recipes)
        return readings

    def _scan(self, scope: Scope, recipes: Mapping[str, Recipe]) -> dict[str, list[Reading]]:
        """The recipes all derive the same column, if any."""
        derived = next(iter(recipes.values())).derived
        parts = [part for recipe in recipes.values() for part in recipe.parts]
        if scope.grid or derived:
            values = aggregate(self.cursor, scope, parts, derived)
        elif scope.where:
            values = {0: aggregate_whole(self.cursor, scope, parts, self.columns, self.size)}
        else:
            values = {0: self.whole(parts)}
        readings = {}
        for key, recipe in recipes.items():
            readings[key] = [
                recipe.finish(*(values[bucket][part] for part in recipe.parts)) for bucket in scope.buckets
            ]
            if recipe.exact and any(window.note == ROUNDED for window in readings[key]):
                readings |= self._scan(scope, {key: recipe.exact})
        return readings

    def levels(self, measure: Measure, grid: Grid | None) -> Iterator[Baseline]:
        """What a change pattern compares, for each bucket: a count of rows, or a column's shape."""
        self.recipe(measure)
        scope = self._scope(measure, grid)
        if measure.pattern == "row_count_change":
            counts = aggregate(self.cursor, scope, []) if measure.where or grid else {0: self.whole([count()])}
            yield from (counts[bucket][count()] for bucket in scope.buckets)
            return
        shapes = defaultdict[int, dict[Category, int]](dict)
        for bucket, number, text, held in self.cursor.rows(shape_query(self.subject(measure), scope.bucketed())):
            shapes[bucket][text if number is None else number] = held
        so_far: Shape = {}
        for bucket in scope.buckets:
            so_far = combined(so_far, shapes[bucket]) if grid and grid.cumulative else shapes[bucket]
            yield so_far

    def windowed(self, measures: Sequence[Measure], grid: Grid, versus: int = 0) -> dict[str, list[Reading]]:
        """Each window's reading, dated. Change patterns compare with the window `versus` microseconds earlier."""
        if versus:
            earlier = grid._replace(origin=grid.origin - versus)
            readings = {
                measure.key: list(map(change, self.levels(measure, earlier), self.levels(measure, grid)))
                for measure in measures
            }
        else:
            readings = self.read(measures, grid)
        counts = {measure.key for measure in measures if measure.pattern in {"row_count", "row_count_change"}}
        return {key: self.dated(values, grid, counts_rows=key in counts) for key, values in readings.items()}

    def dated(self, readings: Sequence[Reading], grid: Grid, *, counts_rows: bool = False) -> list[Reading]:
        """A period without rows of its own counts as 0 for the two row counts. Other patterns skip it."""
        return [
            (reading if counts_rows or bucket == 0 or self.sizes(grid)[bucket] else EMPTY_WINDOW)._replace(
                end=self.clock.moment(grid.end(bucket))
            )
            for bucket, reading in zip(grid.buckets, readings, strict=True)
        ]

    def sizes(self, grid: Grid) -> dict[int, int]:
        """How many rows of its own each period holds."""
        layout = grid.time, grid.origin, grid.step, grid.buckets[0], len(grid.buckets)
        if layout not in self._sizes:
            counts = aggregate(self.cursor, self.scope._replace(grid=grid._replace(cumulative=False)), [])
            self._sizes[layout] = {bucket: counts[bucket][count()] for bucket in grid.buckets}
        return self._sizes[layout]

    def offenders(self, measure: Measure, grid: Grid | None, bucket: int) -> tuple[Row, ...]:
        recipe = self.recipe(measure)
        if not recipe or not recipe.offenders:
            return ()
        source = self._scope(measure, grid).one(bucket).rows(recipe.derived)
        return rows.sample(self.cursor, self.columns, f"{source} {recipe.offenders}")

    def _scope(self, measure: Measure, grid: Grid | None) -> Scope:
        return self.scope._replace(where=measure.where, grid=grid)

    def _golden(self, measure: Measure, scope: Scope) -> Reading:
        from ondatra_tui.warehouse.golden_check import compare_with_golden

        return compare_with_golden(self.cursor, next(tokenize(measure.arguments[0])).value, scope.rows(), self.columns)


def change(before: Baseline, after: Baseline) -> Reading:
    if isinstance(before, Mapping) and isinstance(after, Mapping):
        return distribution_change(before, after)
    assert isinstance(before, int) and isinstance(after, int)
    return row_count_change(before, after)
