"""Reading rows in Beam, against `ReadFromTFRecord` with protobuf parsing for each record."""

import tempfile

import numpy as np

import workloads
from sparktfrecord import write_tfrecord
from sparktfrecord.beam import ReadExamples
from timing import CACHE, SCALE, compare

import apache_beam as beam  # isort: skip (after pyarrow)
from tensorflow.core.example.example_pb2 import Example  # isort: skip

LISTS = {"int": "int64_list", "real": "float_list", "text": "bytes_list"}


def count_rows(source):
    with beam.Pipeline("FnApiRunner") as root:
        _ = root | source() | beam.combiners.Count.Globally()


def main():
    table = workloads.clicks(int(100_000 * SCALE), np.random.default_rng(0))
    lists = {name: LISTS[name.partition("_")[0]] for name in table.column_names}

    def parse(record):
        features = Example.FromString(record).features.feature
        return beam.Row(
            **{name: getattr(features[name], kind).value[0] for name, kind in lists.items()}
        )

    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        write_tfrecord(table, folder)
        compare(
            f"Beam: read {table.num_rows:,} clicks as rows",
            "ReadFromTFRecord and protobuf",
            lambda: count_rows(lambda: ReadExamples(folder)),
            lambda: count_rows(
                lambda: beam.io.ReadFromTFRecord(f"{folder}/part-*") | beam.Map(parse)
            ),
            "3x",
        )


if __name__ == "__main__":
    main()
