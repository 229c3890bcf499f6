"""`tfrecord_stats()`, with NumPy and plain counting as the judges."""

import datetime
import json
from collections import Counter
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import statistics_pb2

from command_line import run
from oracle import comparable, shards
from random_tables import Generator
from sparktfrecord import TFRecordWarning, spark_read_tfrecord, tfrecord_stats, write_tfrecord
from sparktfrecord.errors import ArgumentError

QUANTILES = {"min": 0, "p05": 0.05, "p25": 0.25, "median": 0.5, "p75": 0.75, "p95": 0.95, "max": 1}
MESSY = pa.table(
    {
        "x": [1.0, 2.0, 4.0, np.nan, np.inf, None],
        "city": ["Oslo", "Oslo", "<b>", None, "Lima", "Oslo"],
        "tokens": [[1, 2, 3], [], None, [3], [3], [0]],
        "day": [datetime.date(2024, 1, 1)] * 5 + [datetime.date(2024, 1, 7)],
        "price": [Decimal("0.50")] * 6,
        "point": [{"ok": True}, {"ok": False}, {"ok": True}, {"ok": None}, None, None],
        "raw": [b"\xff", b"\xff", b"", None, None, None],
    }
)


def by_feature(stats):
    return {row["feature"]: row for row in stats.table.to_pylist()}


def has(row, **figures):
    return {name: row[name] for name in figures} == pytest.approx(figures)


def test_a_messy_table_is_summed_up_exactly():
    found = by_feature(tfrecord_stats(MESSY))
    assert list(found) == ["x", "city", "tokens", "day", "price", "point/ok", "raw"]
    assert has(
        found["x"], missing=1 / 6, mean=7 / 3, sd=np.std([1, 2, 4], ddof=1), median=2, p25=1.5
    )
    assert has(found["x"], nans=1, infinities=1, distinct=3, min=1, max=4)
    assert found["city"]["commonest"][0] == {"value": "Oslo", "count": 3}
    assert has(found["tokens"], min_length=0, mean_length=1.2, max_length=3, median=2.5, distinct=4)
    assert found["day"]["commonest"][0] == {"value": "2024-01-01", "count": 5}
    assert found["day"]["histogram"] == [5, *[0] * 8, 1]
    assert has(found["price"], mean=0.5, sd=0)
    assert has(found["point/ok"], missing=0.5, mean=2 / 3)
    assert (found["raw"]["distinct"], found["raw"]["commonest"]) == (2, [])
    assert all(row["is_exact"] for row in found.values())


def rounded(stats):
    """Sums depend a little on the order of the rows."""
    return comparable(
        [
            {
                name: float(f"{one:.9g}") if isinstance(one, float) else one
                for name, one in row.items()
            }
            for row in stats.table.to_pylist()
        ]
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_every_kind_of_input_gives_the_same_figures(seed, spark, tmp_path):
    table = MESSY if seed == 0 else Generator(seed, for_spark=True).table()
    write_tfrecord(table, tmp_path / "records", doubles="exact", max_records_per_file=2)
    on_spark = spark_read_tfrecord(spark, tmp_path / "records").repartition(40 if seed == 0 else 3)
    on_spark.coalesce(2).write.parquet(str(tmp_path / "parquet"))
    expected = rounded(tfrecord_stats(table))
    for given in (tmp_path / "records", [tmp_path / "parquet"], on_spark):
        assert rounded(tfrecord_stats(given)) == expected


def test_figures_of_many_values_are_as_close_as_the_docs_say(tmp_path):
    random, rows = np.random.default_rng(0), 1_500_000
    columns = {"x": 1e9 + random.lognormal(size=rows), "id": random.zipf(1.3, rows)}
    table = pa.table(columns | {"text": pa.array(columns["id"]).cast(pa.string())})
    pq.write_table(table, tmp_path / "table.parquet", row_group_size=200_000)
    found = by_feature(tfrecord_stats(tmp_path / "table.parquet"))
    assert not any(row["is_exact"] for row in found.values())
    assert has(found["x"], mean=columns["x"].mean(), sd=columns["x"].std(ddof=1))
    for name, share in QUANTILES.items():
        assert np.mean(columns["x"] <= found["x"][name]) == pytest.approx(share, abs=0.006)
    assert (found["x"]["min"], sum(found["x"]["histogram"])) == (columns["x"].min(), rows)
    counts = Counter(columns["id"].tolist())
    for name in ("id", "text"):
        assert found[name]["distinct"] == pytest.approx(len(counts), rel=0.03)
        for common, (value, count) in zip(
            found[name]["commonest"], counts.most_common(10), strict=True
        ):
            assert common["value"] == str(value)
            assert 0.99 * count <= common["count"] <= count


def test_drift_is_the_largest_gap_between_two_shares():
    then = {"x": [1, 2, 3, 4], "city": ["a", "a", "b", "c"], "gone": [1] * 4, "kind": [1] * 4}
    now = {"x": [3, 4, 5, None], "city": ["a", "b", "b", "b"], "new": [1] * 4, "kind": ["1"] * 4}
    for baseline in (then, tfrecord_stats(then)):
        found = by_feature(tfrecord_stats(now, compare_to=baseline))
        drift = {name: (row["drift"], row["missing_change"]) for name, row in found.items()}
        assert drift == {
            "x": (0.5, 0.25),
            "city": (0.5, 0),
            "new": (1, -1),
            "kind": (1, 0),
            "gone": (1, 1),
        }
    assert set(tfrecord_stats(then, compare_to=then).table["drift"].to_pylist()) == {0}


def test_it_prints_as_a_report_and_as_html():
    stats = tfrecord_stats(MESSY, columns=["x", "city", "tokens", "day"])
    assert [" ".join(line.split()) for line in str(stats).splitlines() if line] == [
        "6 rows, 4 features",
        "── Numbers ──",
        "feature type missing NaN length mean sd min median max distinct histogram",
        "x double 16.7% 1 2.33 1.53 1 2 4 3 █ █ █",
        "tokens array<int64> 16.7% 0..3 2 1.26 0 2.5 3 4 ▃ ▃ ▃ █",
        "day date 0% 2024-01-02 2.45 2024-01-01 2024-01-01 2024-01-07 2 █ ▂",
        "── Text and bytes ──",
        "feature type missing distinct commonest",
        'city string 16.7% 3 "Oslo" 3, "<b>" 1, "Lima" 1',
    ]
    assert "&lt;b&gt;" in stats._repr_html_()
    assert "<b>" not in stats._repr_html_()
    assert "~2,000" in str(tfrecord_stats({"x": range(2000)}))


@pytest.mark.parametrize("rows", [0, 1])
def test_tables_with_no_or_one_row_or_extreme_values_print(rows, spark):
    table = MESSY[:rows].append_column("none", pa.nulls(rows))
    assert str(tfrecord_stats(table)).startswith(f"{rows} row")
    assert tfrecord_stats(spark.range(rows)).rows == rows
    assert "1.7e+308" in str(tfrecord_stats({"x": [-1.7e308, 1.7e308]}))


@pytest.mark.parametrize("name", ["stats.pbtxt", "stats.pb"])
def test_it_saves_as_tensorflow_metadata(name, tmp_path):
    tfrecord_stats(MESSY, file := tmp_path / name)
    saved = statistics_pb2.DatasetFeatureStatisticsList()
    text_format.Parse(file.read_text(), saved) if "txt" in name else saved.ParseFromString(
        file.read_bytes()
    )
    x, city, tokens, *_, raw = saved.datasets[0].features
    assert (saved.datasets[0].num_examples, list(x.path.step), x.type) == (6, ["x"], x.FLOAT)
    assert (x.num_stats.median, x.num_stats.common_stats.num_missing) == (2, 1)
    assert [one.num_nan for one in x.num_stats.histograms] == [1, 1]
    assert (city.string_stats.unique, city.string_stats.top_values[0].frequency) == (3, 3)
    assert (tokens.num_stats.num_zeros, tokens.num_stats.common_stats.max_num_values) == (1, 3)
    assert raw.bytes_stats.unique == 2


def test_damage_is_counted_and_options_that_do_not_apply_are_refused(tmp_path):
    write_tfrecord({"x": [1, 2, 3]}, tmp_path, max_records_per_file=1)
    shards(tmp_path)[2].unlink()
    with pytest.warns(TFRecordWarning, match="Skipped 1 damaged record"):
        assert by_feature(tfrecord_stats(tmp_path, on_error="skip"))["x"]["max"] == 2
    with pytest.raises(ArgumentError, match="only when reading files"):
        tfrecord_stats(MESSY, schema="x double")
    with pytest.raises(ArgumentError, match='`columns` names "y"'):
        tfrecord_stats(MESSY, columns="y")


def test_the_command_prints_saves_and_compares(tmp_path):
    write_tfrecord(MESSY, tmp_path / "then")
    pq.write_table(MESSY[:2], tmp_path / "now.parquet")
    assert run("stats", tmp_path / "then", "-o", tmp_path / "a.pb") == f"{tfrecord_stats(MESSY)}\n"
    assert (tmp_path / "a.pb").exists()
    compared = (
        "stats",
        tmp_path / "now.parquet",
        "--compare-to",
        tmp_path / "then",
        "--columns",
        "x",
    )
    found = json.loads(run(*compared, "--json"))
    assert (found["rows"], found["features"][0]["drift"]) == (2, pytest.approx(1 / 3))


def test_quantiles_between_the_largest_doubles_are_finite():
    (figures,) = tfrecord_stats({"x": [-1e308, 1e308]}).table.to_pylist()
    assert (figures["p25"], figures["median"]) == (-5e307, 0)
