-- One row for each file whose time an edit shifted. `media.clock_offset` includes the `seconds`
-- of each row that is neither undone nor superseded.
CREATE TABLE IF NOT EXISTS clock_shifts (
    edit INTEGER NOT NULL REFERENCES edits,
    media INTEGER NOT NULL REFERENCES media,
    seconds INTEGER NOT NULL,
    superseded INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (edit, media)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS clock_shifts_by_media ON clock_shifts (media);

-- A corrected time resets the file's offset, so undo and redo must no longer change it.
CREATE TRIGGER IF NOT EXISTS clock_shifts_superseded AFTER UPDATE OF stated_time, exif_time ON media
WHEN new.clock_offset = 0 AND coalesce(new.stated_time, new.exif_time, new.inferred_time)
                       IS NOT coalesce(old.stated_time, old.exif_time, old.inferred_time)
BEGIN UPDATE clock_shifts SET superseded = 1 WHERE media = new.id; END;

-- Earlier formats recorded a file numbered out of order as a clock reset, so recompute these.
REPLACE INTO state
    SELECT 'clocks_stale', 'true' FROM state, json_each(state.value) AS problem
    WHERE name = 'clocks' AND json_extract(problem.value, '$.fault') = 'reset' LIMIT 1;
