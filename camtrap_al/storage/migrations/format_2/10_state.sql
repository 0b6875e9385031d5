-- One JSON value for each typed `Slot`.
CREATE TABLE state (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

INSERT INTO state
    SELECT 'configuration', json_group_object(
        name, json(iif(name = 'recipe', json_extract(value, '$'), value))
    )
    FROM settings WHERE name IN ('root', 'seed', 'holdout_by', 'recipe') HAVING count(*);
INSERT INTO state
    SELECT name, value FROM settings
    WHERE name IN ('revision', 'unsettled', 'clocks', 'videos', 'precision', 'outlook');
INSERT INTO state
    SELECT 'holdout_cameras', value FROM settings WHERE name = 'reserved_cameras';
INSERT INTO state
    SELECT name, json_remove(
        json_set(value, '$.holdout', json_extract(value, '$.reserved')), '$.reserved'
    )
    FROM settings WHERE name = 'totals';
