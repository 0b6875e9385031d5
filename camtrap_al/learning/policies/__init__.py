"""Query policies, which select the rows to label next."""
