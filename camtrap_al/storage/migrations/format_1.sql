CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE photos (
    id INTEGER PRIMARY KEY,
    path TEXT NOT NULL UNIQUE,
    path_key TEXT NOT NULL,
    intake INTEGER NOT NULL,
    camera TEXT NOT NULL,
    sequence TEXT,
    stated_time TEXT,
    exif_time TEXT,
    clock_offset INTEGER NOT NULL DEFAULT 0,
    taken_at TEXT AS (strftime('%Y-%m-%dT%H:%M:%S', coalesce(stated_time, exif_time),
                               clock_offset || ' seconds')),
    bytes INTEGER,
    digest BLOB,
    width INTEGER,
    height INTEGER,
    embedded INTEGER NOT NULL DEFAULT 0,
    replaced INTEGER NOT NULL DEFAULT 0,
    problem TEXT,
    box TEXT,
    burst INTEGER,
    draw REAL,
    role TEXT NOT NULL DEFAULT 'pool' CHECK (role IN ('pool', 'reserved', 'audit'))
);
CREATE INDEX photos_by_key ON photos (path_key);
CREATE INDEX photos_by_burst ON photos (burst);
CREATE INDEX photos_held_out ON photos (role) WHERE role != 'pool';
CREATE INDEX photos_waiting ON photos (burst) WHERE NOT embedded AND problem IS NULL;
CREATE INDEX photos_unreadable ON photos (path) WHERE problem IS NOT NULL;

CREATE TABLE signatures (photo INTEGER PRIMARY KEY REFERENCES photos, signature BLOB);

CREATE TABLE detections (
    photo INTEGER PRIMARY KEY REFERENCES photos,
    state TEXT NOT NULL,
    box TEXT,
    confidence REAL,
    person INTEGER NOT NULL
);

CREATE TABLE edits (
    id INTEGER PRIMARY KEY,
    made_at TEXT NOT NULL,
    author TEXT NOT NULL,
    source TEXT NOT NULL,
    source_digest BLOB,
    renames TEXT,  -- JSON: each old name to its new one
    undoes INTEGER UNIQUE REFERENCES edits
);
CREATE TABLE label_events (
    id INTEGER PRIMARY KEY,
    edit INTEGER NOT NULL REFERENCES edits,
    photo INTEGER NOT NULL REFERENCES photos,
    sightings TEXT NOT NULL,
    scope TEXT NOT NULL,
    inherited INTEGER NOT NULL,
    labeller TEXT NOT NULL,
    labelled_at TEXT NOT NULL
);
CREATE INDEX label_events_by_photo ON label_events (photo);
CREATE INDEX label_events_by_edit ON label_events (edit);

-- SQLite takes the bare columns from the row that holds max(id).
CREATE VIEW labels AS
    SELECT photo, max(id) AS event, sightings, scope, inherited, labeller,
           labelled_at
    FROM label_events
    WHERE edit NOT IN (SELECT undoes FROM edits WHERE undoes IS NOT NULL)
    GROUP BY photo;

CREATE TABLE batches (
    id INTEGER PRIMARY KEY,
    request TEXT NOT NULL,
    revision INTEGER NOT NULL,
    last_edit INTEGER NOT NULL
);
CREATE TABLE questions (
    batch INTEGER NOT NULL REFERENCES batches,
    rank INTEGER NOT NULL,
    photo INTEGER NOT NULL REFERENCES photos,
    path_key TEXT NOT NULL,  -- as asked, should the photo move before it is answered
    purpose TEXT NOT NULL CHECK (purpose IN ('train', 'holdout')),
    drawn INTEGER NOT NULL,
    score REAL,
    guesses TEXT NOT NULL,
    PRIMARY KEY (batch, rank)
) WITHOUT ROWID;

CREATE TABLE acceptance (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    fingerprint TEXT NOT NULL,
    summary TEXT NOT NULL,
    photos BLOB NOT NULL
);

CREATE TRIGGER edits_no_update BEFORE UPDATE ON edits
    BEGIN SELECT raise(ABORT, 'the label history is append-only'); END;
CREATE TRIGGER edits_no_delete BEFORE DELETE ON edits
    BEGIN SELECT raise(ABORT, 'the label history is append-only'); END;
CREATE TRIGGER label_events_no_update BEFORE UPDATE ON label_events
    BEGIN SELECT raise(ABORT, 'the label history is append-only'); END;
CREATE TRIGGER label_events_no_delete BEFORE DELETE ON label_events
    BEGIN SELECT raise(ABORT, 'the label history is append-only'); END;
