-- When and where each camera ran, by its own clock.
CREATE TABLE deployments (
    camera TEXT NOT NULL,
    site TEXT NOT NULL,
    started_at TEXT NOT NULL,
    ended_at TEXT NOT NULL,
    latitude REAL,
    longitude REAL,
    timezone TEXT,
    PRIMARY KEY (camera, started_at)
) WITHOUT ROWID;
