"""URIs, file systems and what each can do, globs, partition folders, and splits of files."""
