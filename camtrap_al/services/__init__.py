"""The use cases over a project, which the CLI and the web server share."""
