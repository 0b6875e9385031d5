"""The entry point of `python -m camtrap_al`."""

from camtrap_al.cli.app import main

main()
