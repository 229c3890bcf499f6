"""What is written, as protobuf and TensorFlow read it."""

import datetime
import math
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import tensorflow as tf

from oracle import comparable, examples, payloads, run_python, shards
from random_tables import Generator, dense_vector, expected_features, nested_leaves
from sparktfrecord import tfrecord_dataset, tfrecord_spec, write_tfrecord
from sparktfrecord.errors import DataLossError, LimitError, SchemaError
from sparktfrecord.schema.types import VECTOR


def written_bytes(table, path, **options):
    write_tfrecord(table, path, **options)
    return b"".join(file.read_bytes() for file in shards(path))


def random_write(seed, path):
    table, exact, as_sequence = Generator(seed).table(), seed % 3 == 0, seed % 2 == 0
    record_type = "SequenceExample" if as_sequence else "Example"
    write_tfrecord(table, path, record_type, doubles="exact" if exact else "check")
    return table, exact, as_sequence


@pytest.mark.parametrize("seed", range(150))
def test_protobuf_reads_what_went_in(seed, tmp_path):
    table, exact, as_sequence = random_write(seed, tmp_path)
    expected = [
        expected_features(row, table.schema, exact, as_sequence) for row in table.to_pylist()
    ]
    assert comparable(examples(tmp_path)) == comparable(expected)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1000, 1080))
def test_tensorflow_parses_what_went_in_with_the_derived_spec(seed, tmp_path):
    table, exact, as_sequence = random_write(seed, tmp_path)
    records, spec = next(iter(tfrecord_dataset(tmp_path).batch(100))), tfrecord_spec(tmp_path)
    if as_sequence:
        context, steps, step_counts = tf.io.parse_sequence_example(records, *spec)
    else:
        context, steps, step_counts = tf.io.parse_example(records, spec), {}, {}
    parsed = {
        name: tensor.to_list() if isinstance(tensor, tf.RaggedTensor) else tensor.numpy().tolist()
        for name, tensor in (context | steps).items()
    }
    for index, row in enumerate(table.to_pylist()):
        for field in table.schema:
            for name, depth, value in nested_leaves(field.name, row[field.name], field.type, exact):
                found = parsed[name][index]
                if name in step_counts:
                    found = found[: step_counts[name][index]]
                if depth == 0 and isinstance(found, list):
                    value = None if value is None else [value]
                assert comparable(found) == comparable([] if value is None else value)


def test_the_table_checksum_gives_the_bytes_of_the_hardware_one(tmp_path):
    source = """
        import sys
        from sparktfrecord import read_tfrecord, write_tfrecord
        from sparktfrecord.codec.kernels import crc

        records = [bytes(range(256))[:size] * 3 for size in range(70)]
        write_tfrecord({"x": records}, sys.argv[1], "ByteArray")
        assert read_tfrecord(sys.argv[1])["x"].to_pylist() == records
        print(crc.USES_HARDWARE)
    """
    by_table, by_default = tmp_path / "table.tfrecord", tmp_path / "default.tfrecord"
    assert run_python(source, by_table, NUMBA_CPU_NAME="generic").stdout.strip() == "False"
    run_python(source, by_default)
    assert by_table.read_bytes() == by_default.read_bytes()
    assert payloads(by_table) == [bytes(range(256))[:size] * 3 for size in range(70)]


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_slices_and_chunks_give_the_same_bytes(seed, compression, tmp_path):
    table = Generator(seed).table()
    padded = pa.concat_tables([table.slice(0, 1), table, table]).combine_chunks()
    chunks = [padded.slice(1 + row, 1) for row in range(table.num_rows)]
    variants = [table, padded.slice(1, table.num_rows), pa.concat_tables(chunks)]
    written = {
        written_bytes(variant, tmp_path / str(index), compression=compression)
        for index, variant in enumerate(variants)
    }
    assert len(written) == 1


def test_compressed_bytes_do_not_depend_on_how_a_large_table_is_cut(tmp_path):
    table = pa.table({"x": np.random.default_rng(0).integers(0, 1000, 300_000)})
    whole = written_bytes(table, tmp_path / "whole", compression="gzip")
    assert whole == written_bytes(table.to_batches(7_001), tmp_path / "cut", compression="gzip")


TEXT = ["skip", "a", None, "longer than twelve bytes", "a"]
LISTS = [[9, 9], [1, 2], None, [3, 4], [5, 6]]
NESTED_TEXT = [["skip"], ["a", "longer than twelve bytes"], None, [], ["b"]]


@pytest.mark.parametrize("partition_by", [None, "part"])
@pytest.mark.parametrize(
    ("plain", "other"),
    [
        (TEXT, pa.array(TEXT, pa.large_string())),
        (TEXT, pa.array(TEXT, pa.string_view())),
        (TEXT, pa.array(TEXT, pa.binary_view())),
        (TEXT, pa.array(TEXT).dictionary_encode()),
        (TEXT, pa.array(TEXT).dictionary_encode(null_encoding="encode")),
        (TEXT, pc.run_end_encode(pa.array(TEXT))),
        (
            [1, 2, None, 2, 1],
            pa.array([1, 2, None, 2, 1]).dictionary_encode(null_encoding="encode"),
        ),
        (
            [b"ab", b"cd", None, b"ef", b"gh"],
            pa.array([b"ab", b"cd", None, b"ef", b"gh"], pa.binary(2)),
        ),
        (LISTS, pa.array(LISTS, pa.large_list(pa.int8()))),
        (LISTS, pa.array(LISTS, pa.list_(pa.int64(), 2))),
        (LISTS, pa.array(LISTS, pa.list_view(pa.int64()))),
        (LISTS, pa.array(LISTS, pa.large_list_view(pa.int64()))),
        (NESTED_TEXT, pa.array(NESTED_TEXT, pa.large_list(pa.string_view()))),
        ([0.5, 1.5, 2.5, 3.5, 4.5], pa.array(np.arange(5, dtype=np.float16) + np.float16(0.5))),
        ([0, 1000, None, 2000, 0], pa.array([0, 1, None, 2, 0], pa.timestamp("ms"))),
        ([0, 1, None, 2, 0], pa.array([0, 86_400_000, None, 172_800_000, 0], pa.date64())),
    ],
)
def test_each_physical_layout_gives_the_bytes_of_the_plain_one(
    plain, other, partition_by, tmp_path
):
    tables = [pa.table({"x": one, "part": [0, 1, 0, 1, 0]}).slice(1) for one in (plain, other)]
    expected = written_bytes(tables[0], tmp_path / "plain", partition_by=partition_by)
    assert written_bytes(tables[1], tmp_path / "other", partition_by=partition_by) == expected


@pytest.mark.parametrize("compression", ["none", "gzip", "zlib"])
@pytest.mark.parametrize("rows", [0, 2, 100_000])
def test_tensorflow_opens_each_compression(compression, rows, tmp_path):
    write_tfrecord({"x": np.arange(rows)}, tmp_path, compression=compression)
    name = "" if compression == "none" else compression.upper()
    records = tf.data.TFRecordDataset([str(file) for file in shards(tmp_path)], name)
    spec = {"x": tf.io.FixedLenFeature([], tf.int64)}
    found = [
        x for part in records.batch(rows + 1) for x in tf.io.parse_example(part, spec)["x"].numpy()
    ]
    assert found == list(range(rows))


def test_values_larger_than_a_run_are_written_whole(tmp_path):
    blobs = [b"a" * 3_000_000, b"", b"b" * 20_000]
    write_tfrecord({"x": blobs, "y": [[-1] * 300_000, [], [1]]}, tmp_path)
    assert [(row["x"], len(row["y"])) for row in examples(tmp_path)] == [
        ([blobs[0]], 300_000),
        ([b""], 0),
        ([blobs[2]], 1),
    ]


def test_a_null_among_floats_is_nan(tmp_path):
    table = {
        "single": pa.array([[1, None]], pa.list_(pa.float32())),
        "double": [[1.0, None]],
        "decimal": [[Decimal("1.00"), None]],
    }
    write_tfrecord(table, tmp_path)
    assert comparable(examples(tmp_path)) == [dict.fromkeys(table, [1.0, "NaN"])]  # noqa: RUF024


@pytest.mark.parametrize(
    "values",
    [
        [[1, None]],
        [["a", None]],
        [[True, None]],
        [[[1.0], None]],
        [[{"p": 1.0}, None]],
        pa.array([[("k", None)]], pa.map_(pa.string(), pa.int64())),
    ],
)
def test_a_null_in_any_other_array_is_refused(values, tmp_path):
    with pytest.raises(DataLossError, match=r'"tokens.*null inside'):
        write_tfrecord({"tokens": values}, tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1.0, 123456789.0], "123456789 would become 123456792"),
        ([[123456789.0, None, math.nan, math.inf]], "123456789 would become 123456792"),
        ([Decimal(2**60 + 1)], f"{2**60 + 1} would become {2**60}"),
        ([0.5, -1e300], "infinite"),
    ],
)
def test_doubles_that_would_change_are_refused_unless_accepted(values, message, tmp_path):
    with pytest.raises(DataLossError, match=f'"id".*{message}.*doubles = "exact"'):
        write_tfrecord({"id": values}, tmp_path / "out")
    assert list(tmp_path.iterdir()) == []
    write_tfrecord({"id": values}, tmp_path / "out", doubles="round")
    assert len(examples(tmp_path)) == len(values)


def test_whole_numbers_may_round_among_more_fractions_that_do(tmp_path):
    values = np.full(200_000, 123456789.0)
    values[99_999:] = 0.1
    write_tfrecord({"x": values}, tmp_path)
    assert len(payloads(tmp_path)) == 200_000


@pytest.mark.parametrize(
    "values",
    [
        pa.array([2**63], pa.uint64()),
        pa.array([1], pa.timestamp("ns")),
        pa.array([2**62], pa.timestamp("s")),
    ],
)
def test_values_that_an_int64_would_change_are_refused(values, tmp_path):
    with pytest.raises(DataLossError, match='"x"'):
        write_tfrecord({"x": values}, tmp_path)


def test_dense_and_sparse_vectors_mix(tmp_path):
    sparse = {"type": 0, "size": 3, "indices": [2], "values": [7.0]}
    table = {"v": pa.array([dense_vector([1.0, 0.0, 2.0]), sparse, None], VECTOR)}
    write_tfrecord(table, tmp_path / "dense")
    write_tfrecord(table, tmp_path / "sparse", vectors="sparse")
    assert examples(tmp_path / "dense") == [{"v": [1, 0, 2]}, {"v": [0, 0, 7]}, {}]
    assert examples(tmp_path / "sparse") == [
        {"v/indices": [0, 2], "v/values": [1, 2]},
        {"v/indices": [2], "v/values": [7]},
        {},
    ]
    parsed = tf.io.parse_example(payloads(tmp_path / "sparse"), tfrecord_spec(tmp_path / "sparse"))
    assert tf.sparse.to_dense(parsed["v"]).numpy().tolist() == [[1, 0, 2], [0, 0, 7], [0, 0, 0]]


def test_wide_sparse_vectors_are_made_dense_a_few_rows_at_a_time(tmp_path):
    rows = [{"type": 0, "size": 1 << 20, "indices": [row], "values": [1.0]} for row in range(9)]
    write_tfrecord({"v": pa.array(rows, VECTOR)}, tmp_path)
    parsed = tf.io.parse_example(payloads(tmp_path), tfrecord_spec(tmp_path))
    assert np.argmax(parsed["v"], axis=1).tolist() == list(range(9))


def test_sparse_vectors_of_several_sizes_are_refused(tmp_path):
    table = {"v": pa.array([dense_vector([1.0]), dense_vector([1.0, 2.0])], VECTOR)}
    with pytest.raises(SchemaError, match='"v" have sizes from 1 to 2'):
        write_tfrecord(table, tmp_path, vectors="sparse")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pa.table({"wait": [datetime.timedelta(1)]}), '"wait" has the type duration'),
        (pa.table({"at": [[{"p": datetime.time(1)}]]}), '"at" has the type time'),
        (pa.table({"a": [{"b": 1}], "a/b": [1]}), 'both be stored as the feature "a/b"'),
        (pa.table([[1], [2]], names=["x", "x"]), 'Two columns are named "x"'),
    ],
)
def test_unsupported_columns_are_refused_by_name(table, message, tmp_path):
    with pytest.raises(SchemaError, match=message):
        write_tfrecord(table, tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


def test_runaway_nesting_is_refused(tmp_path):
    data_type = pa.int64()
    for _ in range(40):
        data_type = pa.list_(data_type)
    with pytest.raises(LimitError, match='"deep" nests deeper than 32'):
        write_tfrecord({"deep": pa.nulls(1, data_type)}, tmp_path)


def test_byte_arrays_are_written_as_they_are_and_nothing_is_dropped(tmp_path):
    write_tfrecord({"message": [b"\xff\x00\xfe", b""]}, tmp_path / "raw", "ByteArray")
    assert payloads(tmp_path / "raw") == [b"\xff\x00\xfe", b""]
    with pytest.raises(SchemaError, match="must have one column"):
        write_tfrecord({"message": [b"a"], "id": [1]}, tmp_path / "two", "ByteArray")
    with pytest.raises(DataLossError, match='"message" has a null'):
        write_tfrecord({"message": [b"a", None]}, tmp_path / "null", "ByteArray")


@pytest.mark.slow
def test_kernels_are_cached_outside_the_package_and_work_with_no_cache(tmp_path):
    source = """
        import sys, sparktfrecord
        sparktfrecord.write_tfrecord({"x": [b"a"]}, sys.argv[1], "ByteArray")
        assert not {"tensorflow", "pyspark"} & set(sys.modules)
    """
    run_python(source, tmp_path / "first", XDG_CACHE_HOME=str(tmp_path / "cache"))
    assert list((tmp_path / "cache" / "sparktfrecord").rglob("*.nbc"))
    (tmp_path / "file").touch()
    run_python(source, tmp_path / "second", XDG_CACHE_HOME=str(tmp_path / "file" / "cache"))
    assert payloads(tmp_path / "second") == [b"a"]
