"""Writing from Spark, against spark-tfrecord."""

from functools import partial

from pyspark.sql.functions import broadcast

import workloads
from peers import CONNECTOR, spark_session
from sparktfrecord import spark_write_tfrecord
from sparktfrecord.spark.write import tuned_hand_off
from timing import CACHE, SCALE, compare, folder_bytes, remove, row

OUT = CACHE / "out"
GZIP = "org.apache.hadoop.io.compress.GzipCodec"
PLAIN_TARGETS = {"clicks": "10x", "embeddings": "6x", "images": "4x", "mixed": ""}
COMPUTED_TARGETS = {"clicks": "2x", "embeddings": "2x", "images": "1x", "mixed": ""}
JOINED_TARGETS = {"clicks": "3x", "embeddings": "2x", "images": "1.1x", "mixed": ""}


def computed(table, name):
    """Keep nine rows in ten, and add a column."""
    key = workloads.KEYS[name]
    return table.filter(f"{key} % 10 != 0").selectExpr("*", f"{key} * 2 AS derived")


def joined(table, name):
    """Look up a column in a small table."""
    small = table.sparkSession.range(10).selectExpr("id AS digit", "id * 2 AS looked_up")
    return table.join(broadcast(small), table[workloads.KEYS[name]] % 10 == small.digit)


def hand_off(table):
    def ignore(batches):
        for _ in batches:
            pass
        yield from ()

    tuned_hand_off(table).mapInArrow(ignore, "nothing int").collect()


def main():
    spark, has_connector = spark_session()
    sizes = {}

    def ours(table, compression=None):
        spark_write_tfrecord(table, OUT, compression=compression)
        sizes["ours"] = folder_bytes(OUT)

    def connector(table, **options):
        table.write.format(CONNECTOR).options(**options).save(str(OUT))
        sizes["peer"] = folder_bytes(OUT)

    def against_connector(label, table, target, codec=None):
        peer = partial(connector, table, **({"codec": codec} if codec else {}))
        job = partial(ours, table, codec)
        compare(label, "spark-tfrecord", job, peer if has_connector else None, target, clear)

    clear = partial(remove, OUT)
    for name in workloads.SPARK_ROWS:
        table = spark.read.parquet(folder := str(workloads.parquet_folder(CACHE, name, SCALE)))
        against_connector(f"Parquet to TFRecord, {name}", table, PLAIN_TARGETS[name])
        looked_up, table = joined(table, name), computed(table, name)
        against_connector(f"Computed table, {name}", table, COMPUTED_TARGETS[name])
        against_connector(f"After a join, {name}", looked_up, JOINED_TARGETS[name])
        # With this option we leave the reading to Spark, as we do for Delta or a shuffle.
        opaque = joined(spark.read.option("datetimeRebaseMode", "CORRECTED").parquet(folder), name)
        against_connector(f"All rows through Spark, {name}", opaque, JOINED_TARGETS[name])
        floor = partial(hand_off, opaque)
        compare("The same", "Spark's hand-off alone", partial(ours, opaque), floor, "0.9x", clear)
        if name == "clicks":
            against_connector("Computed clicks, gzip", table, "3x", GZIP)
            if has_connector:
                megabytes = f"{sizes['ours'] / 1e6:.0f} MB, {sizes['peer'] / 1e6:.0f} MB"
                ratio = f"{sizes['ours'] / sizes['peer']:.2f}x as large"
                row("Its files", "spark-tfrecord", "", megabytes, ratio, "1.25x at most")
    clear()


if __name__ == "__main__":
    main()
