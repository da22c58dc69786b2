"""The built-in methods: a module for each, and their registry."""
