-- The files that we wrote, as they were then.
CREATE TABLE written_files (
    path BLOB PRIMARY KEY,
    digest TEXT NOT NULL,
    columns TEXT  -- of a table that a person may fill in, joined by commas
) WITHOUT ROWID;
INSERT INTO written_files (path, digest)
    SELECT CAST(substr(name, length('exported file://') + 1) AS BLOB), json_extract(value, '$')
    FROM settings WHERE name LIKE 'exported %';
REPLACE INTO written_files (path, digest, columns)
    SELECT CAST(sheet AS BLOB), '',
           'path,label,purpose,rank,score,count,scope,guess,camera,timestamp,labelled_as'
    FROM batches WHERE sheet IS NOT NULL;
