-- Generated from schema.py by `python -m tests.formats.new_history`.
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE "_sqlite_migrations" (
   "id" INTEGER PRIMARY KEY,
   "migration_set" TEXT,
   "name" TEXT,
   "applied_at" TEXT
);
CREATE UNIQUE INDEX "idx__sqlite_migrations_migration_set_name"
    ON "_sqlite_migrations" ("migration_set", "name");
CREATE TABLE "runs" (
   "id" INTEGER PRIMARY KEY,
   "at" TEXT,
   "trigger" TEXT,
   "seconds" REAL
);
CREATE TABLE "results" (
   "id" INTEGER PRIMARY KEY,
   "run_id" INTEGER REFERENCES "runs"("id"),
   "model" TEXT,
   "name" TEXT,
   "path" TEXT,
   "status" TEXT,
   "warned" INTEGER,
   "written" INTEGER,
   "rolled_back" INTEGER,
   "rows" INTEGER,
   "message" TEXT,
   "line" INTEGER,
   "seconds" REAL,
   "notes" TEXT,
   "remedies" TEXT,
   "changes" TEXT,
   "newest" TEXT,
   "content" TEXT
, quarantined INTEGER NOT NULL DEFAULT 0, new_files TEXT);
CREATE INDEX "idx_results_model"
    ON "results" ("model");
CREATE TABLE "models" (
   "model" TEXT PRIMARY KEY,
   "result_id" INTEGER REFERENCES "results"("id"),
   "result_digest" TEXT,
   "profiled_content" TEXT
);
CREATE TABLE "verdicts" (
   "result_id" INTEGER REFERENCES "results"("id"),
   "line" INTEGER,
   "level" TEXT,
   "text" TEXT,
   "status" TEXT,
   "value" REAL,
   "message" TEXT,
   "measure" TEXT,
   "readings" TEXT, marks TEXT,
   PRIMARY KEY ("result_id", "line")
);
CREATE TABLE "samples" (
   "model" TEXT,
   "measure" TEXT,
   "at" TEXT,
   "rows" TEXT,
   PRIMARY KEY ("model", "measure")
);
CREATE TABLE "series" (
   "id" INTEGER PRIMARY KEY,
   "model" TEXT,
   "measure" TEXT,
   "last_result_id" INTEGER REFERENCES "results"("id"),
   "last_content" TEXT,
   "last_arrival" TEXT,
   "last_value" TEXT,
   "committed_content" TEXT,
   "committed_lineage" TEXT
, observations INTEGER NOT NULL DEFAULT 0, reconstructions INTEGER NOT NULL DEFAULT 0, low FLOAT DEFAULT 9e999, high FLOAT DEFAULT -9e999, high_percent FLOAT DEFAULT -9e999);
CREATE UNIQUE INDEX "idx_series_model_measure"
    ON "series" ("model", "measure");
CREATE TABLE "measurements" (
   "id" INTEGER PRIMARY KEY,
   "series_id" INTEGER REFERENCES "series"("id"),
   "result_id" INTEGER REFERENCES "results"("id"),
   "at" TEXT,
   "epoch" REAL,
   "value" REAL,
   "value_text" TEXT,
   "value_type" TEXT,
   "base" REAL,
   "note" TEXT,
   "observation" INTEGER NOT NULL DEFAULT 0,
   "edit" INTEGER NOT NULL DEFAULT 0,
   "reconstructed" INTEGER NOT NULL DEFAULT 0,
   "rolled_back" INTEGER NOT NULL DEFAULT 0,
   "incident" INTEGER NOT NULL DEFAULT 0,
   "superseded" INTEGER NOT NULL DEFAULT 0
, readings TEXT, open INTEGER NOT NULL DEFAULT 0, low FLOAT, high FLOAT, high_percent FLOAT);
CREATE INDEX "idx_measurements_result_id"
    ON "measurements" ("result_id");
CREATE TABLE "incident_days" (
   "model" TEXT,
   "day" TEXT,
   PRIMARY KEY ("model", "day")
);
CREATE TABLE "profiles" (
   "id" INTEGER PRIMARY KEY,
   "model" TEXT,
   "at" TEXT,
   "epoch" REAL,
   "period_seconds" INTEGER,
   "rows" INTEGER,
   "content" TEXT,
   "reconstructed" INTEGER,
   "rolled_back" INTEGER,
   "columns" TEXT
);
CREATE INDEX "idx_profiles_model_period_seconds_epoch"
    ON "profiles" ("model", "period_seconds", "epoch");
CREATE VIEW "observations" AS SELECT model, measure, at, coalesce(value, value_text) AS value, note, reconstructed, rolled_back, incident
FROM series JOIN measurements ON series_id = series.id
WHERE observation AND NOT superseded;
CREATE VIEW "latest_verdicts" AS SELECT model, line, level, text, status, value, message
FROM models JOIN verdicts USING (result_id);
CREATE INDEX idx_measurements_evidence ON measurements (series_id, superseded, epoch, id, observation, low, high, high_percent);
CREATE INDEX idx_measurements_edits ON measurements (series_id) WHERE edit AND NOT rolled_back;
CREATE INDEX idx_measurements_open ON measurements (series_id, superseded, open) WHERE open;
CREATE TRIGGER measurement_inserted AFTER INSERT ON measurements BEGIN UPDATE series SET observations = observations + 1, reconstructions = reconstructions + NEW.reconstructed, low = iif(NEW.open, low, min(low, NEW.low)), high = iif(NEW.open, high, max(high, NEW.high)), high_percent = iif(NEW.open, high_percent, max(high_percent, NEW.high_percent)) WHERE id = NEW.series_id AND NEW.observation AND NOT NEW.superseded; END;
CREATE TRIGGER measurement_updated AFTER UPDATE OF observation, superseded, reconstructed, open, low, high, high_percent ON measurements BEGIN UPDATE series SET observations = observations - 1, reconstructions = reconstructions - OLD.reconstructed WHERE id = OLD.series_id AND OLD.observation AND NOT OLD.superseded; UPDATE series SET observations = observations + 1, reconstructions = reconstructions + NEW.reconstructed, low = iif(NEW.open, low, min(low, NEW.low)), high = iif(NEW.open, high, max(high, NEW.high)), high_percent = iif(NEW.open, high_percent, max(high_percent, NEW.high_percent)) WHERE id = NEW.series_id AND NEW.observation AND NOT NEW.superseded; END;
CREATE TRIGGER measurement_deleted AFTER DELETE ON measurements BEGIN UPDATE series SET observations = observations - 1, reconstructions = reconstructions - OLD.reconstructed WHERE id = OLD.series_id AND OLD.observation AND NOT OLD.superseded; END;
INSERT INTO _sqlite_migrations (migration_set, name, applied_at) VALUES ('ondatra-tui', 'format_1', datetime());
INSERT INTO _sqlite_migrations (migration_set, name, applied_at) VALUES ('ondatra-tui', 'format_2', datetime());
PRAGMA user_version = 2;
COMMIT;
