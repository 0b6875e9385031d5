"""The command line. Commands import their services lazily, which keeps start-up fast."""
