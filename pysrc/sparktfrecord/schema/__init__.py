"""Column types and the features that stand for them on the wire."""
