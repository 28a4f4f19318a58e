"""Journals, checkpoint files and locks: the truth, of which the database is an index."""
