"""The steps of an ingest, from the rows as read to the panel, and what lets it resume."""
