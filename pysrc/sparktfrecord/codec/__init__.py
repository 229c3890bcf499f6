"""Arrow batches to framed records and back. Knows no files."""
