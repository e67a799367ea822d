"""The history's tables. A change to them needs a new format, and its step in `upgrades`."""

import sqlite3

_SCHEMA = """
CREATE TABLE runs (id INTEGER PRIMARY KEY, at TEXT, "trigger" TEXT, seconds REAL);

-- A result is logged when a model did work, or when anything in its verdicts changed.
CREATE TABLE results (
    id INTEGER PRIMARY KEY, run_id INTEGER REFERENCES runs (id), model TEXT, name TEXT, path TEXT, status TEXT,
    warned INTEGER, written INTEGER, rolled_back INTEGER, "rows" INTEGER, quarantined INTEGER DEFAULT 0,
    message TEXT, line INTEGER, seconds REAL, notes TEXT, remedies TEXT, changes TEXT, new_files TEXT, newest TEXT,
    content TEXT
);
CREATE INDEX idx_results_model ON results (model);

CREATE TABLE models (
    model TEXT PRIMARY KEY, result_id INTEGER REFERENCES results (id), result_digest TEXT, definition TEXT,
    profiled_content TEXT
);

CREATE TABLE verdicts (
    result_id INTEGER REFERENCES results (id), line INTEGER, level TEXT, text TEXT, status TEXT, value REAL,
    message TEXT, measure TEXT, readings TEXT, marks TEXT
);
CREATE INDEX idx_verdicts_result_id ON verdicts (result_id);

CREATE TABLE samples (model TEXT, measure TEXT, at TEXT, "rows" TEXT, PRIMARY KEY (model, measure));

CREATE TABLE incidents (id INTEGER PRIMARY KEY, model TEXT, accepted INTEGER);

CREATE TABLE failures (
    id INTEGER PRIMARY KEY, incident_id INTEGER REFERENCES incidents (id), run_id INTEGER REFERENCES runs (id),
    model TEXT, name TEXT, measure TEXT, position INTEGER, text TEXT, at TEXT, start TEXT, "end" TEXT, parts TEXT,
    message TEXT, cause TEXT, blocking INTEGER, rolled_back INTEGER, saved INTEGER, outcome TEXT
);
CREATE INDEX idx_failures_model_outcome ON failures (model, outcome);
CREATE INDEX idx_failures_incident_id ON failures (incident_id);

-- A series is one metric, whatever its check's level and threshold, with hashes of the data that it last saw.
CREATE TABLE series (
    id INTEGER PRIMARY KEY, model TEXT, measure TEXT, observations INTEGER DEFAULT 0, reconstructions INTEGER DEFAULT 0,
    last_result_id INTEGER REFERENCES results (id), last_content TEXT, last_arrival TEXT, last_value TEXT,
    committed_content TEXT, committed_lineage TEXT
);
CREATE UNIQUE INDEX idx_series_model_measure ON series (model, measure);

CREATE TABLE measurements (
    id INTEGER PRIMARY KEY, series_id INTEGER REFERENCES series (id), result_id INTEGER REFERENCES results (id),
    failure_id INTEGER REFERENCES failures (id), at TEXT, epoch REAL,
    value REAL, value_text TEXT, value_type TEXT, base REAL, note TEXT, readings TEXT,
    observation INTEGER NOT NULL DEFAULT 0, edit INTEGER NOT NULL DEFAULT 0, reconstructed INTEGER NOT NULL DEFAULT 0,
    rolled_back INTEGER NOT NULL DEFAULT 0, open INTEGER NOT NULL DEFAULT 0, superseded INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX idx_measurements_series_id_superseded_epoch ON measurements (series_id, superseded, epoch);
CREATE INDEX idx_measurements_series_id ON measurements (series_id);
CREATE INDEX idx_measurements_result_id ON measurements (result_id);
CREATE INDEX idx_measurements_edits ON measurements (series_id) WHERE edit AND NOT rolled_back;
CREATE INDEX idx_measurements_open ON measurements (series_id, superseded, open) WHERE open;

CREATE TABLE records (
    series_id INTEGER REFERENCES series (id), rule TEXT, judged_to INTEGER, not_passing TEXT,
    PRIMARY KEY (series_id, rule)
);

CREATE TABLE profiles (
    id INTEGER PRIMARY KEY, model TEXT, at TEXT, epoch REAL, period_seconds INTEGER, "rows" INTEGER, content TEXT,
    reconstructed INTEGER, rolled_back INTEGER, columns TEXT
);
CREATE INDEX idx_profiles_model_period_seconds_epoch ON profiles (model, period_seconds, epoch);

-- The views are for people who query the file. No code reads them.
CREATE VIEW observations AS
SELECT series.model, series.measure, point.at, coalesce(value, value_text) AS value, note, reconstructed,
    point.rolled_back, incident_id AS incident
FROM series JOIN measurements point ON series_id = series.id LEFT JOIN failures ON failures.id = failure_id
WHERE observation AND NOT superseded;

CREATE VIEW latest_verdicts AS
SELECT model, line, level, text, status, value, message
FROM models JOIN verdicts USING (result_id)
"""


def create_tables(connection: sqlite3.Connection) -> None:
    for statement in _SCHEMA.split(";\n"):  # executescript would commit the caller's transaction
        connection.execute(statement)
