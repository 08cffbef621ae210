"""A file for each library."""
