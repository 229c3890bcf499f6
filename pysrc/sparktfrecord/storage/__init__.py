"""Files: listing, compression, manifests, staging and commit, on pyarrow.fs."""
