-- Format 1's tables make way for the new ones, which the next scripts fill from them.
DROP VIEW labels;
DROP INDEX label_events_by_photo;
DROP INDEX label_events_by_edit;
DROP TRIGGER label_events_no_update;
DROP TRIGGER label_events_no_delete;
ALTER TABLE detections RENAME TO old_detections;
ALTER TABLE label_events RENAME TO old_label_events;
ALTER TABLE batches RENAME TO old_batches;
ALTER TABLE questions RENAME TO old_questions;
