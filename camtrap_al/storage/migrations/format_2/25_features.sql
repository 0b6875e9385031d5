-- Both are unknown for what format 1 embedded, until `add` has read its features.
ALTER TABLE frames ADD COLUMN presence REAL;  -- how surely something is there, from 0 to 1
ALTER TABLE frames ADD COLUMN checksum INTEGER;  -- of the first look, on the clearest frame

-- The photos that have the close-up stage, and where in its file.
CREATE TABLE close_ups (
    media INTEGER PRIMARY KEY REFERENCES media,
    position INTEGER NOT NULL UNIQUE,
    checksum INTEGER NOT NULL
);
