"""The log that `--verbose` prints on stderr."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from camtrap_al.cli.terminal import print_message
from camtrap_al.timing import log_duration


class TerminalHandler(logging.Handler):
    """Prints records on stderr with control characters replaced, as they may quote user input."""

    def emit(self, record: logging.LogRecord) -> None:
        """Print `record` as one line."""
        print_message(self.format(record))


@contextmanager
def enable_verbose_logging(command_name: str | None) -> Iterator[None]:
    """Print every log record of this package until exit, then the duration of `command_name`."""
    handler = TerminalHandler()
    handler.setFormatter(
        logging.Formatter("%(asctime)s.%(msecs)03d %(name)s: %(message)s", "%H:%M:%S")
    )
    logger = logging.getLogger("camtrap_al")
    previous_level, previous_propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    logger.propagate = False  # a library may have added a handler to the root logger
    try:
        with log_duration(logger, f"Command {command_name}"):
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
        logger.propagate = previous_propagate
