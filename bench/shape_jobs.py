"""Every public function on every unusual shape, against its peer. Arguments narrow the run."""

import sys
from functools import partial
from types import SimpleNamespace

import pyarrow.parquet as pq

import sparktfrecord
from peers import consume, spark_session
from shape_peers import Peers
from shapes import SHAPES
from timing import CACHE, race, remove, row, table_head
from training import epoch

OUT = CACHE / "out"


def local_jobs(shape, peers, api):
    """For each job: a function that prepares ours, and one that prepares the peer's."""
    call, records, bare = api.call, str(shape.records), str(shape.folder / "bare")
    parquet, size, filling = str(shape.folder / "parquet"), shape.batch_size, fill(peers)

    def ready(*arguments, **options):
        return lambda: partial(call, *arguments, **options)

    def drained(*arguments, **options):
        return lambda: lambda: epoch(call(*arguments, **options))()

    def write():
        return partial(call, "write_tfrecord", api.table(shape), str(OUT), **shape.writing)

    def predict():
        given = (records, peers.model, str(OUT / "results"))
        return partial(call, "batch_predict", *given, inputs=peers.inputs)

    return {
        "write_tfrecord": (write, peers.write),
        "read_tfrecord": (ready("read_tfrecord", records), peers.read),
        "tfrecord_info": (ready("tfrecord_info", bare), peers.read),
        "tfrecord_schema": (ready("tfrecord_schema", bare), peers.read),
        "tfrecord_spec": (ready("tfrecord_spec", bare), peers.read),
        "tfrecord_dataset": (
            lambda: lambda: epoch(call("tfrecord_dataset", records).batch(peers.batch_rows))(),
            peers.dataset,
        ),
        "tfrecord_batches": (drained("tfrecord_batches", records, size, **filling), peers.batches),
        "parquet_batches": (
            drained("parquet_batches", parquet, size, **filling),
            peers.parquet_batches,
        ),
        "batch_predict": (predict, peers.batch_predict),
    }


def spark_jobs(shape, peers, api):
    call, parquet, filling = api.call, str(shape.folder / "parquet"), fill(peers)
    spark, has_connector = api.spark()
    table, own = spark.read.parquet(parquet), api.spark_table(parquet)

    def write():
        call("spark_write_tfrecord", own, str(OUT), **shape.writing)

    def predict():
        consume(call("spark_tf_predict", own, peers.model, peers.inputs))

    def as_users_get_it(result):
        consume(api.handed_to_user(result))

    def connector(prepare, *arguments):
        return partial(prepare, *arguments) if has_connector else lambda: None

    return {
        "spark_write_tfrecord": (lambda: write, connector(peers.spark_write, table)),
        "spark_read_tfrecord": (
            lambda: lambda: consume(api.spark_read(str(shape.records))),
            connector(peers.spark_read, spark, table.schema, as_users_get_it),
        ),
        "spark_batches": (
            lambda: lambda: epoch(call("spark_batches", own, shape.batch_size, **filling))(),
            connector(peers.spark_batches, table),
        ),
        "spark_tf_predict": (lambda: predict, partial(peers.spark_predict, table, as_users_get_it)),
    }


def fill(peers):
    values = {one.name: "" if one.type == "string" else 0 for one in peers.schema}
    return {"fill": values} if "nulls" in peers.shape.name else {}


def chosen(names, words):
    return [name for name in names if any(word in name for word in words)] or list(names)


def run(api, words):
    """R calls this too, with an `api` that goes through the R package."""
    by_name = {shape.name: shape for shape in SHAPES}
    for jobs_of in [spark_jobs] * ("local" not in words) + [local_jobs] * ("spark" not in words):
        for index, name in enumerate(chosen(by_name, words)):
            jobs = jobs_of(by_name[name], Peers(by_name[name], OUT), api)
            jobs = {job: jobs[job] for job in chosen(jobs, words)}
            if not index:
                table_head("Shape", *(f"`{job}`" for job in jobs))
            row(name, *(cell(ours(), peer()) for ours, peer in jobs.values()))
    remove(OUT)


def cell(ours, peer):
    _, warm = race(ours, peer, partial(remove, OUT))
    return f"{warm[0]:.2g} s" + (f", {warm[1] / warm[0]:.1f}x" if peer else "")


PYTHON = SimpleNamespace(
    call=lambda name, *arguments, **options: getattr(sparktfrecord, name)(*arguments, **options),
    table=lambda shape: pq.read_table(shape.folder / "parquet"),
    spark=spark_session,
    handed_to_user=lambda table: table,
    spark_table=lambda path: spark_session()[0].read.parquet(path),
    spark_read=lambda path: sparktfrecord.spark_read_tfrecord(spark_session()[0], path),
)

if __name__ == "__main__":
    run(PYTHON, sys.argv[1:])
