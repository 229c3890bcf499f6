"""Writing and reading on Spark executors."""
