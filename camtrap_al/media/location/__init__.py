"""Remove location metadata from copies of stills and clips."""
