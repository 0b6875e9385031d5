"""HTML reports and their charts and tables."""
