"""The other way to do each job on a shape. Each is told the schema, and its set-up is not timed."""

import itertools
import json
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.functions import predict_batch_udf
from pyspark.sql.functions import array
from pyspark.sql.types import FloatType

from peers import CONNECTOR, tfx_bsl_coders
from sparktfrecord import tfrecord_spec
from training import AUTOTUNE, epoch, fastest

import tensorflow as tf  # isort: skip (after pyarrow)


class Peers:
    def __init__(self, shape, out):
        self.shape, self.out = shape, out
        self.files = sorted(map(str, shape.records.rglob("part-*")))
        self.parquet_files = sorted((shape.folder / "parquet").iterdir())
        self.schema = pq.read_schema(self.parquet_files[0])
        self.is_sequence = "record_type" in shape.writing
        self.inputs = shape.inputs or [one.name for one in self.schema if one.type == pa.float32()]
        self.batch_rows = shape.batch_size * (4 if shape.batch_size > 100 else 1)

    def raw(self, files=None, readers=None):
        return tf.data.TFRecordDataset(files or self.files, num_parallel_reads=readers)

    def decoded(self, files=None):
        """As TFX reads: TensorFlow's reader, then tfx-bsl's decoder."""
        if self.is_sequence:
            decoder = tfx_bsl_coders().SequenceExamplesToRecordBatchDecoder("steps")
        else:
            decoder = tfx_bsl_coders().ExamplesToRecordBatchDecoder()
        batches = self.raw(files).batch(self.batch_rows).prefetch(2).as_numpy_iterator()
        return [decoder.DecodeBatch(batch.tolist()) for batch in batches]

    def read(self):
        return self.decoded

    def write(self):
        """tfx-bsl's encoder, given the lists that it wants, already cut into files."""
        if self.is_sequence:
            return None
        parts = [self.decoded([file]) for file in self.files]
        encoder = tfx_bsl_coders().RecordBatchToExamplesEncoder()

        def job():
            for index, batches in enumerate(parts):
                folder = self.out / str(index if "partition_by" in self.shape.writing else 0)
                folder.mkdir(parents=True, exist_ok=True)
                with tf.io.TFRecordWriter(str(folder / str(index))) as writer:
                    for record in itertools.chain.from_iterable(map(encoder.Encode, batches)):
                        writer.write(record)

        return job

    def dataset(self):
        pattern = f"{self.shape.records}/{'*/' * ('partition_by' in self.shape.writing)}part-*"
        return lambda: epoch(self.raw(tf.io.gfile.glob(pattern)).batch(self.batch_rows))()

    @cached_property
    def _spec(self):
        """With a default for each scalar, as one would write it by hand."""
        spec = tfrecord_spec(self.shape.records)
        if self.is_sequence:
            return spec
        for field in self.schema:
            if not pa.types.is_list(field.type) and field.name in spec:
                dtype = spec[field.name].dtype
                spec[field.name] = tf.io.FixedLenFeature([], dtype, "" if dtype == tf.string else 0)
        return spec

    def _parsed(self, readers, names=None):
        def parse(records):
            if self.is_sequence:
                context, lists, _ = tf.io.parse_sequence_example(records, *self._spec)
                return context | lists
            spec = {name: self._spec[name] for name in names or self._spec}
            return tf.io.parse_example(records, spec)

        batches = self.raw(readers=readers).batch(self.shape.batch_size)
        return batches.map(parse, AUTOTUNE).prefetch(AUTOTUNE)

    @cached_property
    def _readers(self):
        candidates = {readers: self._parsed(readers) for readers in (None, 4)}
        best = fastest(list(candidates.values()), 10)
        return next(readers for readers, one in candidates.items() if one is best)

    def batches(self):
        return partial(lambda readers: epoch(self._parsed(readers))(), self._readers)

    def parquet_batches(self):
        def tensor(array):
            if pa.types.is_list(array.type):
                return tensor(array.flatten()), np.asarray(array.value_lengths(), np.int64)
            if array.null_count:
                array = array.fill_null("" if array.type == pa.string() else 0)
            return array.to_numpy(zero_copy_only=False)

        def spec(data_type):
            if pa.types.is_list(data_type):
                return spec(data_type.value_type), tf.TensorSpec([None], tf.int64)
            is_text = data_type in (pa.string(), pa.binary())
            return tf.TensorSpec([None], tf.string if is_text else data_type.to_pandas_dtype())

        def generate():
            for file in self.parquet_files:
                for batch in pq.ParquetFile(file).iter_batches(self.shape.batch_size):
                    yield tuple(map(tensor, batch.columns))

        signature = tuple(map(spec, self.schema.types))
        make = partial(tf.data.Dataset.from_generator, generate, output_signature=signature)
        return lambda: epoch(make().prefetch(AUTOTUNE))()

    def spark_write(self, table):
        writing = self.shape.writing
        writer = table.write.format(CONNECTOR).partitionBy(
            *filter(None, [writing.get("partition_by")])
        )
        return partial(
            writer.save,
            str(self.out),
            recordType=writing.get("record_type", "Example"),
            maxRecordsPerFile=writing.get("max_records_per_file", 0),
        )

    def spark_read(self, spark, schema, consume):
        if self.inputs == ["signal"]:
            return None  # Its time grows with the square of a list's length, to many minutes here.
        reader = spark.read.format(CONNECTOR).schema(schema)
        record_type = self.shape.writing.get("record_type", "Example")
        return lambda: consume(reader.load(str(self.shape.records), recordType=record_type))

    def spark_batches(self, table):
        record_type = self.shape.writing.get("record_type", "Example")
        readers = self._readers

        def job():
            table.write.format(CONNECTOR).save(str(self.out), recordType=record_type)
            own, self.files = self.files, sorted(map(str, self.out.glob("part-*")))
            dataset, self.files = self._parsed(readers), own
            return epoch(dataset)()

        return job

    @cached_property
    def model(self):
        """A SavedModel that gives a number for each row, at next to no cost."""
        kind = self.schema.field(self.inputs[0]).type
        is_text, width = kind == pa.string(), None if pa.types.is_list(kind) else len(self.inputs)
        given = tf.TensorSpec(*([None], tf.string) if is_text else ([None, width],), name="x")

        def score(x):
            return {
                "y": tf.cast(tf.strings.length(x), tf.float32) if is_text else tf.reduce_sum(x, 1)
            }

        folder = self.shape.folder / "model"
        signature = tf.function(score, autograph=False).get_concrete_function(given)
        tf.saved_model.save(tf.Module(), str(folder), signature)
        return str(folder)

    def spark_predict(self, table, consume):
        kind, model = self.schema.field(self.inputs[0]).type, self.model
        if self.inputs == ["values"]:
            return None  # It takes arrays of one length only.

        def load():
            import tensorflow as tf

            run = tf.saved_model.load(model).signatures["serving_default"]
            if kind == pa.string():
                return lambda x: run(x=tf.constant(x))["y"].numpy()
            return lambda x: run(x=tf.constant(x.reshape(len(x), -1), tf.float32))["y"].numpy()

        is_scalar = len(self.inputs) == 1 and not pa.types.is_list(kind)
        width = 1_250_000 if pa.types.is_list(kind) else len(self.inputs)
        function = predict_batch_udf(
            load,
            return_type=FloatType(),
            batch_size=10_000,
            input_tensor_shapes=None if is_scalar else [[width]],
        )
        column = array(*self.inputs) if len(self.inputs) > 1 else self.inputs[0]
        return lambda: consume(table.withColumn("y", function(column)))

    def batch_predict(self):
        """tf.data, the model, and a line of JSON for each row. Lists are padded."""
        model, readers = self.model, self._readers

        def as_input(batch):
            columns = [batch[name] for name in self.inputs]
            if isinstance(columns[0], tf.RaggedTensor):
                return columns[0].to_tensor()
            is_as_wanted = columns[0].dtype == tf.string or columns[0].shape.rank > 1
            return columns[0] if is_as_wanted else tf.stack(columns, 1)

        def job():
            run = tf.saved_model.load(model).signatures["serving_default"]
            self.out.mkdir()
            with (self.out / "results").open("w") as file:
                for x in self._parsed(readers, self.inputs).map(as_input):
                    file.writelines(
                        f"{json.dumps({'y': y})}\n" for y in run(x=x)["y"].numpy().tolist()
                    )

        return job
