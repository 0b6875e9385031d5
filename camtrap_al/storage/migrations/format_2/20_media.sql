-- One row for each file. It is the unit that is labelled, counted and exported.
CREATE TABLE media (
    id INTEGER PRIMARY KEY,
    path TEXT NOT NULL UNIQUE,
    path_key TEXT NOT NULL,
    intake INTEGER NOT NULL,
    camera TEXT NOT NULL,
    camera_named INTEGER NOT NULL DEFAULT 1,  -- 0 while `camera` is provisional
    serial TEXT,
    sequence TEXT,
    time_lapse INTEGER NOT NULL DEFAULT 0,
    stated_time TEXT,
    exif_time TEXT,
    container_time TEXT,  -- a clip's own, which is often wrong
    bar_text TEXT,  -- the time as its info bar shows it; '' if illegible, NULL until tried
    inferred_time TEXT,  -- from the last two or the file's name, checked against its camera
    inferred_from TEXT,
    clock_offset INTEGER NOT NULL DEFAULT 0,
    taken_at TEXT AS (strftime('%Y-%m-%dT%H:%M:%S', coalesce(stated_time, exif_time, inferred_time),
                               clock_offset || ' seconds')),
    time_source TEXT AS (CASE WHEN stated_time NOTNULL THEN 'table'
                              WHEN exif_time NOTNULL THEN 'exif' ELSE inferred_from END),
    bytes INTEGER,
    modified INTEGER,  -- the file's date; NULL until its header has been read
    quick_digest BLOB,
    digest BLOB,
    width INTEGER,
    height INTEGER,
    copy_of INTEGER,  -- the first of the byte-identical files, if this is a later one
    duration REAL,  -- this and the next two are a clip's
    frame_rate REAL,
    first_frame INTEGER,  -- where something starts to happen
    embedded INTEGER NOT NULL DEFAULT 0,
    replaced INTEGER NOT NULL DEFAULT 0,
    problem TEXT,
    clearest_frame INTEGER NOT NULL DEFAULT 0,  -- the one that speaks for the file
    planned_burst INTEGER,
    burst INTEGER,  -- the planned one, once the file has been embedded
    random_key REAL,
    role TEXT NOT NULL DEFAULT 'pool' CHECK (role IN ('pool', 'holdout', 'check'))
);
INSERT INTO media (
    id, path, path_key, intake, camera, sequence, stated_time, exif_time, clock_offset, bytes,
    digest, width, height, embedded, replaced, problem, planned_burst, burst, random_key, role
)
SELECT id, path, path_key, intake, camera, sequence, stated_time, exif_time, clock_offset, bytes,
       digest, width, height, embedded, replaced, problem, burst, burst, draw,
       CASE role WHEN 'reserved' THEN 'holdout' WHEN 'audit' THEN 'check' ELSE role END
FROM photos;
UPDATE media SET copy_of = copies.first
FROM (SELECT id, min(id) OVER (PARTITION BY digest, coalesce(stated_time, exif_time)) AS first
      FROM media WHERE embedded) AS copies
WHERE media.id = copies.id AND copies.first != copies.id;
CREATE INDEX media_by_key ON media (path_key);
CREATE INDEX media_by_burst ON media (burst);
CREATE INDEX media_held_out ON media (role) WHERE role != 'pool';
CREATE INDEX media_waiting ON media (burst) WHERE NOT embedded AND problem IS NULL;
CREATE INDEX media_unreadable ON media (path) WHERE problem IS NOT NULL;

-- The pictures of a file that were looked at. A still has one, number 0.
CREATE TABLE frames (
    media INTEGER NOT NULL REFERENCES media,
    number INTEGER NOT NULL,
    box TEXT,  -- JSON: where the animal was taken to be
    signature BLOB,  -- of frame 0
    PRIMARY KEY (media, number)
) WITHOUT ROWID;
INSERT INTO frames (media, number, box, signature)
    SELECT id, 0, box, signature FROM photos JOIN signatures ON photo = id;

CREATE TABLE detections (
    media INTEGER PRIMARY KEY REFERENCES media,
    state TEXT NOT NULL,
    box TEXT,
    confidence REAL,
    person INTEGER NOT NULL,
    vehicle INTEGER,  -- format 1 did not record it
    frame INTEGER NOT NULL DEFAULT 0  -- the one that the box is in
);
INSERT INTO detections (media, state, box, confidence, person) SELECT * FROM old_detections;

-- The species that another program's classifier named: a few for each photo, rank 0 the best.
CREATE TABLE outside_classes (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, scientific TEXT);
CREATE TABLE outside_predictions (
    media INTEGER NOT NULL REFERENCES media,
    rank INTEGER NOT NULL,
    class INTEGER NOT NULL REFERENCES outside_classes,
    score REAL NOT NULL,
    PRIMARY KEY (media, rank)
) WITHOUT ROWID;
