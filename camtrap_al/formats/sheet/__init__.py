"""camtrap-al's own tables: the labelling sheet, its contact sheet and the media table."""
