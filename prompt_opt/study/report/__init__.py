"""Statistics and tables, from the records of a study."""
