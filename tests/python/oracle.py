"""TensorFlow and protobuf as the judges of what files hold."""

import gzip
import math
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import tensorflow as tf

from sparktfrecord import read_tfrecord

INTEROP_EXAMPLES = [
    "tfx_penguin_train.tfrecord.gz",
    "tfx_penguin_eval.tfrecord.gz",
    "tfx_sequence_eval.tfrecord.gz",
    "hadoop_int64.tfrecord",
    "ydf_toy_shard0_gzip_no_suffix.tfrecord",
    "gdmix_sparse.tfrecord",
]


def shards(path):
    path = Path(path)
    files = [file for file in path.rglob("[!.]*") if file.is_file() and file.name != "_SUCCESS"]
    found = [file for file in files if file.parent.suffix != ".staging"]
    return [path] if path.is_file() else sorted(found)


def disown(folder):
    """Make a folder of ours look like another tool's."""
    next(folder.glob(".tfrecord-*")).unlink()
    for number, file in enumerate(shards(folder)):
        file.rename(file.with_name(f"part-{number:05}"))


def payloads(path, compression=None):
    """Every record under a path, read and checksummed by TensorFlow."""
    found = []
    for file in shards(path):
        kind = _compression(file) if compression is None else compression
        # In batches, since each step of a dataset takes a fraction of a millisecond.
        for batch in tf.data.TFRecordDataset(str(file), kind).batch(4096).as_numpy_iterator():
            found += batch.tolist()
    return found


def _compression(file):
    if file.suffix == ".deflate":
        return "ZLIB"
    try:
        gzip.decompress(file.read_bytes())
    except gzip.BadGzipFile:
        return ""
    return "GZIP" if file.stat().st_size else ""


def values(feature):
    kind = feature.WhichOneof("kind")
    return None if kind is None else list(getattr(feature, kind).value)


def features(payload):
    """A record as a dict of lists; a feature list is a list of lists."""
    message = tf.train.SequenceExample.FromString(payload)
    context = {key: values(feature) for key, feature in message.context.feature.items()}
    return context | {
        key: [values(step) or [] for step in steps.feature]
        for key, steps in message.feature_lists.feature_list.items()
    }


def examples(path):
    return [features(payload) for payload in payloads(path)]


def as_features(table):
    """Rows in the form of `examples`, with nothing for a null."""

    def wire(value):
        if isinstance(value, list):
            return [wire(item) for item in value]
        return value.encode() if isinstance(value, str) else value

    return [
        {
            key: wire(one if isinstance(one, list) else [one])
            for key, one in row.items()
            if one is not None
        }
        for row in table.to_pylist()
    ]


def present_features(path):
    return [{key: one for key, one in row.items() if one is not None} for row in examples(path)]


def feature(items):
    if items is None:
        return tf.train.Feature()
    if isinstance(items, tf.train.Feature):
        return items
    kind = {int: "int64_list", float: "float_list", bytes: "bytes_list"}[type(items[0])]
    return tf.train.Feature(**{kind: {"value": items}})


def example(**lists):
    content = {name: feature(items) for name, items in lists.items()}
    return tf.train.Example(features={"feature": content}).SerializeToString(deterministic=True)


def sequence_example(context, feature_lists):
    return tf.train.SequenceExample(
        context={"feature": {name: feature(items) for name, items in context.items()}},
        feature_lists={
            "feature_list": {
                name: {"feature": [feature(step) for step in steps]}
                for name, steps in feature_lists.items()
            }
        },
    ).SerializeToString(deterministic=True)


def write_records(file, records, compression=""):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(file), compression) as writer:
        for record in records:
            writer.write(record)
    return file


def comparable(value):
    """Make NaN equal itself, at any depth."""
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [comparable(item) for item in value]
    return "NaN" if isinstance(value, float) and math.isnan(value) else value


def column(path, name="x", **options):
    return read_tfrecord(path, **options)[name].to_pylist()


def run_python(source, *arguments, timeout=240, check=True, **environment):
    """Run code in a process of its own, which can import the tests' helpers."""
    search_path = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": search_path} | environment,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert not check or result.returncode == 0, (
        result.stdout + without_java_frames(result.stderr)[-5000:]
    )
    return result


def without_java_frames(text):
    return "\n".join(line for line in text.splitlines() if not line.startswith("\tat "))
