"""The on-disk layout of a study, and the readers and writers of its files."""
