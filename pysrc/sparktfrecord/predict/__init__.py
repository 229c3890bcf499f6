"""Scoring with a trained model: on batches, and as a file-to-file job."""
