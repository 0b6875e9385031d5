-- Each table goes before those that it refers to.
DROP TABLE old_questions;
DROP TABLE old_batches;
DROP TABLE old_label_events;
DROP TABLE old_detections;
DROP TABLE signatures;
DROP TABLE acceptance;
DROP TABLE photos;
DROP TABLE settings;
