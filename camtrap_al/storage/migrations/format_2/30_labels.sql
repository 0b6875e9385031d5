ALTER TABLE edits ADD COLUMN redoes INTEGER REFERENCES edits;
CREATE INDEX edits_renaming ON edits (id) WHERE renames NOT NULL;

-- One row for each time that a file was given a label.
CREATE TABLE label_events (
    id INTEGER PRIMARY KEY,
    edit INTEGER NOT NULL REFERENCES edits,
    media INTEGER NOT NULL REFERENCES media,
    scope TEXT NOT NULL,
    inherited INTEGER NOT NULL,
    labeller TEXT NOT NULL,
    labelled_at TEXT NOT NULL,
    weight TEXT NOT NULL DEFAULT 'answer' CHECK (weight IN ('answer', 'second', 'ruling'))
);
INSERT INTO label_events (id, edit, media, scope, inherited, labeller, labelled_at)
    SELECT id, edit, photo, scope, inherited, labeller, labelled_at FROM old_label_events;
CREATE INDEX label_events_by_media ON label_events (media);
CREATE INDEX label_events_by_edit ON label_events (edit);
CREATE INDEX label_events_second ON label_events (media) WHERE weight = 'second';

-- What a label says: one row for each group of like animals.
CREATE TABLE observations (
    event INTEGER NOT NULL REFERENCES label_events,
    position INTEGER NOT NULL,
    species TEXT NOT NULL,
    count INTEGER,
    attributes TEXT,  -- a JSON object
    PRIMARY KEY (event, position)
) WITHOUT ROWID;
INSERT INTO observations (event, position, species, count)
    SELECT old.id, key, json_extract(value, '$[0]'), json_extract(value, '$[1]')
    FROM old_label_events AS old, json_each(sightings);
CREATE INDEX observations_by_species ON observations (species);
CREATE INDEX observations_with_attributes ON observations (attributes) WHERE attributes NOT NULL;

-- The label that stands for each file. It follows from the history, and each edit renews it.
CREATE TABLE labels (
    media INTEGER PRIMARY KEY REFERENCES media,
    event INTEGER NOT NULL UNIQUE REFERENCES label_events,
    edit INTEGER NOT NULL,
    scope TEXT NOT NULL,
    inherited INTEGER NOT NULL,
    labeller TEXT NOT NULL,
    labelled_at TEXT NOT NULL
);
INSERT INTO labels
    SELECT media, max(id), edit, scope, inherited, labeller, labelled_at FROM label_events
    WHERE edit NOT IN (SELECT undoes FROM edits WHERE undoes IS NOT NULL)
    GROUP BY media;

CREATE TRIGGER label_events_no_update BEFORE UPDATE ON label_events
    BEGIN SELECT raise(ABORT, 'the label history is append-only'); END;
CREATE TRIGGER label_events_no_delete BEFORE DELETE ON label_events
    BEGIN SELECT raise(ABORT, 'the label history is append-only'); END;
CREATE TRIGGER observations_no_update BEFORE UPDATE ON observations
    BEGIN SELECT raise(ABORT, 'the label history is append-only'); END;
CREATE TRIGGER observations_no_delete BEFORE DELETE ON observations
    BEGIN SELECT raise(ABORT, 'the label history is append-only'); END;

-- What each export said on the model's behalf, so that it cannot come back as a person's word.
CREATE TABLE exports (
    id INTEGER PRIMARY KEY,
    file TEXT NOT NULL,
    last_edit INTEGER NOT NULL,
    names TEXT NOT NULL,  -- JSON: each different guess, as a list of species
    guesses BLOB  -- see store/exports.py; none if they are not known
);
-- Format 1 noted that it had exported, but not what.
INSERT INTO exports (file, last_edit, names)
    SELECT '', (SELECT coalesce(max(id), 0) FROM edits), '[]'
    FROM settings WHERE name LIKE 'exported %' LIMIT 1;
