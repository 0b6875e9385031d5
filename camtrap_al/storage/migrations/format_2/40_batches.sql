CREATE TABLE batches (
    id INTEGER PRIMARY KEY,
    request TEXT NOT NULL CHECK (json_valid(request)),
    labeller TEXT AS (json_extract(request, '$.labeller')),
    in_browser INTEGER AS (coalesce(json_extract(request, '$.in_browser'), 0)),
    revision INTEGER NOT NULL,
    last_edit INTEGER NOT NULL,
    sheet TEXT,  -- the file that it was last written to
    open INTEGER NOT NULL DEFAULT 1  -- until later batches take its place
);
INSERT INTO batches (id, request, revision, last_edit, sheet, open)
    SELECT id, iif(request = 'checks', '{"queue": "checks"}', request), revision, last_edit,
           (SELECT json_extract(value, '$.file') FROM settings
            WHERE name = 'sheet' AND json_extract(value, '$.batch') = id),
           id = (SELECT max(id) FROM old_batches)
    FROM old_batches;
CREATE INDEX batches_open ON batches (id) WHERE open;

CREATE TABLE questions (
    batch INTEGER NOT NULL REFERENCES batches,
    rank INTEGER NOT NULL,
    media INTEGER NOT NULL REFERENCES media,
    path_key TEXT NOT NULL,  -- as asked, should the file move before it is answered
    purpose TEXT NOT NULL,
    at_random INTEGER NOT NULL,
    score REAL,
    proposal TEXT NOT NULL,  -- JSON: ranked guesses, the species proposed, other photos to show
    scope TEXT NOT NULL,
    second_opinion INTEGER NOT NULL,
    PRIMARY KEY (batch, rank)
) WITHOUT ROWID;
INSERT INTO questions
    SELECT batch, rank, photo, path_key, iif(request = 'checks', 'check', purpose), drawn, score,
           json_array(
               json(guesses),
               json(iif(guesses = '[]', '[]', json_array(json_extract(guesses, '$[0][0]')))),
               json_array()
           ),
           'photo', 0
    FROM old_questions JOIN old_batches ON id = batch;
CREATE INDEX questions_at_random ON questions (batch, rank) WHERE at_random;

-- How long answers took in the browser. A single question has no tiles.
CREATE TABLE timings (
    id INTEGER PRIMARY KEY,
    labeller TEXT NOT NULL,
    seconds REAL NOT NULL,
    tiles INTEGER NOT NULL,
    corrected INTEGER NOT NULL,
    guess TEXT
);
CREATE INDEX timings_by_labeller ON timings (labeller COLLATE NOCASE);
