-- Format 4 of the ledger. Each `json` column holds a type of `domain`; the others are for finding it.
PRAGMA user_version = 4;

CREATE TABLE counters (json TEXT NOT NULL);
INSERT INTO counters VALUES ('{"finding": 0, "review": 0, "run": 0}');

CREATE TABLE branches (name TEXT PRIMARY KEY, run INTEGER, has_decisions INTEGER NOT NULL, json TEXT NOT NULL);

-- `holding_up` lists its open findings. `detail` is NULL once nothing can come of the run.
CREATE TABLE runs (
    number INTEGER PRIMARY KEY,
    started INTEGER NOT NULL,
    is_converged INTEGER NOT NULL,
    is_branch_pass INTEGER NOT NULL,
    holding_up TEXT NOT NULL,
    json TEXT NOT NULL,
    detail TEXT
);
CREATE INDEX runs_in_detail ON runs (number) WHERE detail IS NOT NULL;
CREATE INDEX branch_passes ON runs (number) WHERE is_branch_pass;

CREATE TABLE reviews (number INTEGER PRIMARY KEY, json TEXT NOT NULL);

-- A rename is here under both of its paths. `variant` tells the records of one change apart.
CREATE TABLE passes (
    path TEXT,
    old TEXT,
    new TEXT,
    variant TEXT,
    waived_on TEXT,
    json TEXT NOT NULL,
    PRIMARY KEY (path, old, new, variant)
) WITHOUT ROWID;
CREATE INDEX waivers ON passes (waived_on) WHERE waived_on IS NOT NULL;

-- What runs have read that have not converged.
CREATE TABLE readings (
    path TEXT,
    old TEXT,
    new TEXT,
    variant TEXT,
    run INTEGER NOT NULL,
    json TEXT NOT NULL,
    PRIMARY KEY (path, old, new, variant)
) WITHOUT ROWID;

CREATE TABLE findings (number INTEGER PRIMARY KEY, json TEXT NOT NULL);
-- A key stands for a line, a file or a piece of work; see `Finding::keys`.
CREATE TABLE finding_keys (key INTEGER, finding INTEGER, PRIMARY KEY (key, finding)) WITHOUT ROWID;
CREATE INDEX keys_of_finding ON finding_keys (finding);

-- The files of format 1 that have been taken in.
CREATE TABLE migrated (file TEXT PRIMARY KEY);
