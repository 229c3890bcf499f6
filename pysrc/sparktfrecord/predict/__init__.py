"""Scoring with a trained model: on a Spark table, and as a file-to-file job."""
