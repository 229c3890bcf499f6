"""Writing and reading in this process, with no Spark or Java."""
