"""The version of the project format, and what older versions need to be migrated."""

FORMAT_VERSION = 4
# A file in the cache directory. Migrating a format 1 backup needs it, because that format stored
# the accepted species nowhere else.
FORMAT_1_PREDICTIONS_NAME = "predictions.npz"
