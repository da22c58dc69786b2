"""The figures of a study. Every module except `inputs` imports Matplotlib, which is slow to import."""
