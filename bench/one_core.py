"""Encoding and decoding clicks on one core, against tfx-bsl.

Ours also frames the records and makes or checks their checksums. tfx-bsl does not.
"""

import numpy as np
import pyarrow as pa

import workloads
from peers import tfx_bsl_coders
from sparktfrecord import read_tfrecord, write_tfrecord
from sparktfrecord.codec.encoder import Encoder
from sparktfrecord.features.metadata import to_metadata
from sparktfrecord.schema.layout import Kind, layout_for
from sparktfrecord.sources.opening import open_tfrecord
from timing import CACHE, SCALE, compare, remove, seconds

PEER_TYPES = {Kind.INT64: pa.int64(), Kind.FLOAT: pa.float32(), Kind.BYTES: pa.large_binary()}
PEER_BATCH_SIZES = (256, 1024, 8192)


def fastest(jobs):
    return min(jobs, key=seconds)


def main():
    pa.set_cpu_count(1)
    coders = tfx_bsl_coders()
    table = workloads.clicks(int(250_000 * SCALE), np.random.default_rng(0))
    layout, rows = layout_for(table.schema), table.num_rows

    def encode():
        encoder = Encoder(layout)
        for batch in table.to_batches(16_384):
            for _ in encoder.encode(batch):
                pass

    # tfx-bsl takes only lists of the wire's types. Making them is not timed.
    lists = pa.table(
        {
            one.name: pa.LargeListArray.from_arrays(
                np.arange(rows + 1), table[one.name].chunk(0).cast(PEER_TYPES[one.kind])
            )
            for one in layout.features
        }
    )

    def peer_encode(size):
        encoder = coders.RecordBatchToExamplesEncoder()
        return lambda: sum(len(encoder.Encode(batch)) for batch in lists.to_batches(size))

    peer = fastest(map(peer_encode, PEER_BATCH_SIZES))
    compare(f"Encode {rows:,} clicks, one core", "tfx-bsl", encode, peer, "20x")

    folder = CACHE / "out"
    remove(folder)
    write_tfrecord(table, folder)
    payloads = read_tfrecord(folder, record_type="ByteArray")[0].to_pylist()
    schema = to_metadata(open_tfrecord(folder).description).SerializeToString()

    def peer_decode(size):
        decoder = coders.ExamplesToRecordBatchDecoder(schema)
        parts = [payloads[start : start + size] for start in range(0, rows, size)]
        return lambda: [decoder.DecodeBatch(part) for part in parts]

    peer = fastest(map(peer_decode, PEER_BATCH_SIZES))
    label = f"Decode {rows:,} clicks, one core (ours from a file)"
    compare(label, "tfx-bsl", lambda: read_tfrecord(folder), peer, "10x")
    remove(folder)


if __name__ == "__main__":
    main()
