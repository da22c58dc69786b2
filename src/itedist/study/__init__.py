"""Loading and validation of study files, and their expansion into cells. This module imports nothing."""
