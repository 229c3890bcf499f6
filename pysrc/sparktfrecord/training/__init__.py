"""The order of rows in an epoch, and the way from NumPy into tf.data."""
