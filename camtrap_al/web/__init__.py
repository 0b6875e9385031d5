"""The review page: an HTTP server over the services, and its static files."""
