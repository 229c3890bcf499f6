"""The places that files are kept in. Each says what it can do, and raises only OSError."""
