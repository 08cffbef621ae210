CREATE TABLE studies (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    name      TEXT NOT NULL UNIQUE,
    direction TEXT NOT NULL DEFAULT 'minimize'
) STRICT;

-- The keys begin with "feedtune.": definition (JSON: target, space, baseline, seed, goal, hardware), versions, finished,
-- evidence (the profile and the ceiling), and overview (a finished study's row in `list`). A sweep adds sweep, cell and
-- outcome.N; a merge adds merged and first_name; a comparison adds comparison. A live run has no trials, and keeps its
-- whole record under live.
CREATE TABLE study_attrs (
    study_id INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
    kind     TEXT NOT NULL CHECK (kind IN ('user', 'system')),
    key      TEXT NOT NULL,
    value    TEXT NOT NULL,
    PRIMARY KEY (study_id, kind, key)
) STRICT;

CREATE INDEX study_attrs_by_value ON study_attrs (key, substr(value, 1, 200), study_id);

CREATE TABLE trials (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    study_id INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
    number   INTEGER NOT NULL,
    state    TEXT NOT NULL CHECK (state IN ('running', 'complete', 'pruned', 'failed', 'waiting')),
    value    REAL NOT NULL DEFAULT 0,
    started  TEXT NOT NULL,
    ended    TEXT NOT NULL DEFAULT '',
    UNIQUE (study_id, number)
) STRICT;

-- Each knob is an index into its values.
CREATE TABLE trial_params (
    trial_id     INTEGER NOT NULL REFERENCES trials ON DELETE CASCADE,
    name         TEXT NOT NULL,
    value        REAL NOT NULL,
    distribution TEXT NOT NULL,
    PRIMARY KEY (trial_id, name)
) STRICT, WITHOUT ROWID;

-- "feedtune.trial" is the trial as `show --json` prints it.
CREATE TABLE trial_attrs (
    trial_id INTEGER NOT NULL REFERENCES trials ON DELETE CASCADE,
    kind     TEXT NOT NULL CHECK (kind IN ('user', 'system')),
    key      TEXT NOT NULL,
    value    TEXT NOT NULL,
    PRIMARY KEY (trial_id, kind, key)
) STRICT;

CREATE TABLE trial_steps (
    trial_id INTEGER NOT NULL REFERENCES trials ON DELETE CASCADE,
    step     INTEGER NOT NULL,
    value    REAL NOT NULL,
    PRIMARY KEY (trial_id, step)
) STRICT, WITHOUT ROWID;

-- Three varints a batch: see encodeBatches.
CREATE TABLE trial_batches (
    trial_id INTEGER PRIMARY KEY REFERENCES trials ON DELETE CASCADE,
    data     BLOB NOT NULL
) STRICT;
