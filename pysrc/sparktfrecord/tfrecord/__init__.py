"""TFRecord data sets on a store: shards, compression, manifests and the transaction."""
