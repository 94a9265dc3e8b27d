-- Format 4 of the ledger. Each `json` column has one Rust value, and most other columns are there
-- to look it up. The top of `rows.rs` says what each table is for.
PRAGMA user_version = 4;

CREATE TABLE counters (json TEXT NOT NULL);
INSERT INTO counters VALUES ('{"finding": 0, "review": 0, "run": 0}');

CREATE TABLE branches (name TEXT PRIMARY KEY, run INTEGER, has_decisions INTEGER NOT NULL, json TEXT NOT NULL);

-- One row for each review. `holding_up` lists the findings that keep it from converging. `detail` is
-- NULL once the review has been pruned, or if it never had details.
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

-- One row for each call's verdict.
CREATE TABLE reviews (number INTEGER PRIMARY KEY, json TEXT NOT NULL);

-- A rename is here under both of its paths. `variant` tells several passes of one change apart,
-- such as those of two reviewers.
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

-- The file results of reviews that have not converged.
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
-- A key is the hash of a line, a path or a line of work; see `Finding::keys`.
CREATE TABLE finding_keys (key INTEGER, finding INTEGER, PRIMARY KEY (key, finding)) WITHOUT ROWID;
CREATE INDEX keys_of_finding ON finding_keys (finding);

-- The files of format 1 that have been imported.
CREATE TABLE migrated (file TEXT PRIMARY KEY);
