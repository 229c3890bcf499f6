"""Writing, reading, training and scoring with Spark."""
