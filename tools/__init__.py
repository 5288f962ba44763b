"""Programs for those who work on pytfc."""
