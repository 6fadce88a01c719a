"""A reader for each file format. It returns a DataFrame or matrices, and knows no model.

A table's index has each row's line in the file. Its `attrs` hold what the file declares: its `labels`, its columns of
`text`, its rows' `weights`, and `notes` on what the reader decided.
"""
