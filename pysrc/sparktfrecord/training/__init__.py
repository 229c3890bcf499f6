"""TFRecord files as tf.data datasets."""
