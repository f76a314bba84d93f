"""In-memory data types, with no file access."""
