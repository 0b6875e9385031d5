-- One model's guesses, put to the test at one precision.
CREATE TABLE audits (
    id INTEGER PRIMARY KEY,
    scope TEXT NOT NULL,  -- whether the promise is per photo or per burst
    precision REAL NOT NULL,
    risk REAL NOT NULL,
    fingerprint TEXT NOT NULL,  -- of the model
    last_edit INTEGER NOT NULL,
    stage TEXT NOT NULL DEFAULT 'new' CHECK (stage IN ('new', 'asking', 'closed')),
    tested INTEGER NOT NULL DEFAULT 0  -- its risk is spent: it asked for checks, or had enough to pass
);
INSERT INTO audits
    SELECT id, 'photo', json_extract(summary, '$.precision'), 0.05, fingerprint,
           json_extract(summary, '$.last_edit'), 'closed', 1
    FROM acceptance;

-- What an audit showed of one class. Counts are in the audit's scope, except `photos`.
CREATE TABLE certificates (
    id INTEGER PRIMARY KEY,
    audit INTEGER NOT NULL REFERENCES audits,
    class INTEGER,  -- its number in the audit
    species TEXT,  -- as named when the audit began; missing if a format 1 project had lost its cache
    threshold REAL,
    photos INTEGER NOT NULL,
    accepted INTEGER NOT NULL,
    most_wrong INTEGER NOT NULL,
    checked INTEGER NOT NULL,
    wrong INTEGER NOT NULL
);
CREATE TABLE certificate_checks (
    certificate INTEGER NOT NULL REFERENCES certificates,
    media INTEGER NOT NULL REFERENCES media,
    agreed INTEGER NOT NULL,  -- the answer for its photo or burst bore the guess out
    shows INTEGER NOT NULL,  -- and this very file was seen to hold the species
    PRIMARY KEY (certificate, media)
) WITHOUT ROWID;
CREATE TABLE accepted_labels (
    media INTEGER PRIMARY KEY REFERENCES media,
    certificate INTEGER NOT NULL,
    confidence REAL
);

CREATE TEMP TABLE formerly_accepted AS
    SELECT json_extract(value, '$[0]') AS media, json_extract(value, '$[1]') AS species,
           json_extract(value, '$[2]') AS confidence
    FROM acceptance, json_each(accepted_in_format_1(fingerprint, photos));
INSERT INTO certificates (audit, species, threshold, photos, accepted, most_wrong, checked, wrong)
    SELECT audits.id, species, min(confidence), count(*), count(*),
           CAST((1 - precision) * count(*) + 1e-9 AS INTEGER), 0, 0
    FROM formerly_accepted, audits GROUP BY species;
INSERT INTO accepted_labels
    SELECT media, id, confidence
    FROM formerly_accepted AS old JOIN certificates ON certificates.species IS old.species;
DROP TABLE formerly_accepted;
-- Format 1 did not say which held-out labels an acceptance rested on, so it rests on all.
INSERT INTO certificate_checks
    SELECT DISTINCT certificates.id, media, 1, 1
    FROM (SELECT media, max(label_events.id) AS event FROM label_events, audits
          WHERE edit <= last_edit AND edit NOT IN (
              SELECT undoes FROM edits, audits WHERE undoes NOT NULL AND edits.id <= last_edit)
          GROUP BY media)
    JOIN media ON media.id = media JOIN observations USING (event) JOIN certificates USING (species)
    WHERE role != 'pool';
UPDATE certificates
    SET checked = (SELECT count(*) FROM certificate_checks WHERE certificate = id);

-- Each certificate's species as it is called now, and whether its checks still agree with it.
CREATE VIEW certificates_now AS
    WITH RECURSIVE renaming AS MATERIALIZED (
        SELECT id, renames FROM edits WHERE renames NOT NULL
        AND NOT EXISTS (SELECT 1 FROM edits AS later WHERE later.undoes = edits.id)
    ), names (certificate, scope, name, edit) AS (
        SELECT certificates.id, scope, species, last_edit
        FROM certificates JOIN audits ON audits.id = audit
        UNION ALL
        SELECT certificate, scope,
               coalesce((SELECT value FROM json_each(renames) WHERE key = name), name), renaming.id
        FROM names JOIN renaming ON renaming.id = (SELECT min(id) FROM renaming WHERE id > edit)
    ), latest AS MATERIALIZED (
        SELECT certificate, scope, name, max(edit) FROM names GROUP BY certificate
    )
    SELECT certificate, name AS species, name NOT NULL AND NOT EXISTS (
        SELECT 1 FROM certificate_checks AS checks
        WHERE checks.certificate = latest.certificate AND agreed AND NOT coalesce((
            SELECT (NOT shows OR max(species = name))
               AND (latest.scope = 'photo' OR min(species IN (name, 'empty')))
            FROM labels JOIN observations USING (event) WHERE labels.media = checks.media
        ), 0)
    ) AS standing
    FROM latest;

-- The files of accepted bursts in which a person has since found another animal.
CREATE VIEW contradicted AS
    WITH bursts AS MATERIALIZED (
        SELECT certificate, now.species AS name FROM certificates_now AS now
        JOIN certificates ON certificates.id = certificate JOIN audits ON audits.id = audit
        WHERE scope = 'burst'
    )
    SELECT id AS media FROM media WHERE burst IN (
        SELECT burst FROM (SELECT 1 FROM bursts LIMIT 1) CROSS JOIN labels
        CROSS JOIN accepted_labels USING (media) CROSS JOIN bursts USING (certificate)
        CROSS JOIN observations USING (event) CROSS JOIN media ON id = labels.media
        WHERE species NOT IN (name, 'empty', 'unknown')
    );

-- The accepted labels that stand. A person's label for the same file overrules one.
CREATE VIEW accepted AS
    WITH standing AS MATERIALIZED (SELECT certificate, species FROM certificates_now WHERE standing)
    SELECT media, species, confidence, certificate
    FROM accepted_labels CROSS JOIN standing USING (certificate)
    WHERE media NOT IN (SELECT media FROM contradicted);
