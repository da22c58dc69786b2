"""Reading of data files and inference of column types. Ambiguous input raises an error instead of being guessed."""
