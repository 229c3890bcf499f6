"""The Python libraries that executors need. The table in docs/clusters.md shows this list."""

ALWAYS = "Writing and reading"
# Spark 3.5 imports distutils, which since Python 3.12 comes only with setuptools.
FOR_DISTUTILS = "Spark 3.5 on Python 3.12 or later"

# The modules for each use. Every use also needs those of the first.
EXECUTOR_LIBRARIES = {
    ALWAYS: ("numba", "pyarrow", "isal"),
    FOR_DISTUTILS: ("setuptools",),
    "Statistics": ("datasketches",),
    "Scoring": ("tensorflow",),
    "Decoding images": ("cv2",),
    '`filter` in `batch_predict()` and `format("tfrecord")`': ("sqlglot",),
}
STORE_LIBRARIES = {
    "S3": ("botocore",),
    "Azure": ("azure.storage.blob", "azure.identity"),
    "Google Cloud Storage": ("google.cloud.storage",),
    "HDFS": ("hdfs_native",),
}

_PACKAGES = {
    "azure.identity": "azure-identity",
    "azure.storage.blob": "azure-storage-blob",
    "google.cloud.storage": "google-cloud-storage",
    "hdfs_native": "hdfs-native",
    "cv2": "opencv-python-headless",
    "distutils": "setuptools",
    "tensorflow_metadata": "tensorflow-metadata",
}


def package_of(module: str) -> str:
    """Return the name by which pip installs a module."""
    return _PACKAGES.get(module, module)
