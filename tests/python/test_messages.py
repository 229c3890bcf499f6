"""The wording of errors, and that each remedy works.

Each case is a call that fails, followed by the calls that its message suggests, which must not.
To accept new wording, run this file with UPDATE_SNAPSHOTS=1 and read the changes to messages.md.
"""

import os
import re
import textwrap
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sparktfrecord
from oracle import example, write_records
from sparktfrecord import TFRecordError, write_tfrecord

SNAPSHOTS = Path(__file__).with_name("messages.md")

WRITING = """
write_tfrecord(people, "people")
write_tfrecord(people, "people", mode="append")
write_tfrecord(people, "people", mode="overwrite")

write_tfrecord(people, "one.tfrecord")
write_tfrecord(people, "one.tfrecord", mode="overwrite")

write_tfrecord(people, "one.tfrecord", mode="append")

write_tfrecord(people, new(), mode="replace")

write_tfrecord(people, new(), mode="overwrite_partitions")
write_tfrecord(people, new(), mode="overwrite_partitions", partition_by="city")
write_tfrecord(people, new(), mode="overwrite")

write_tfrecord(people, new(), mode="overwrite", write_id=("daily", 1))
write_tfrecord(people, new(), write_id=("daily", 1))

write_tfrecord(people, new(), write_id="daily")

write_tfrecord(people, "new.tfrecord", compression="gzip")
write_tfrecord(people, "new.tfrecord.gz", compression="gzip")

write_tfrecord(people, new(), max_records_per_file=0.0)

write_tfrecord(people, new(), partition_by="town")

write_tfrecord(people, new(), partition_by="visits")

write_tfrecord({"city": ["Oslo"]}, new(), partition_by="city")

write_tfrecord(people, new(), record_type="ByteArray")
write_tfrecord(people.select(["city"]).drop_null(), new(), record_type="ByteArray")

write_tfrecord({"age": ["old"]}, "people", mode="append")

write_tfrecord(people, "notes", mode="overwrite")

write_tfrecord({"id": [16777217.0]}, new())
write_tfrecord({"id": [16777217]}, new())
write_tfrecord({"id": [16777217.0]}, new(), doubles="exact")
write_tfrecord({"id": [16777217.0]}, new(), doubles="round")

write_tfrecord({"x": [1e300]}, new())
write_tfrecord({"x": [1e300]}, new(), doubles="exact")
write_tfrecord({"x": [1e300]}, new(), doubles="round")

write_tfrecord({"x": [1e6 + 0.1, 1e6 + 0.2]}, new())
write_tfrecord({"x": [0.1, 0.2]}, new())

write_tfrecord({"x": [[1, None]]}, new())

write_tfrecord({"x": [1, 2], "y": [1]}, new())

write_tfrecord({"x": 1}, new())
write_tfrecord([{"x": 1}], new())

write_tfrecord([{"x": [1, 2]}], new())
write_tfrecord(pa.Table.from_pylist([{"x": [1, 2]}]), new())

write_tfrecord({"wait": pa.array([1], pa.duration("s"))}, new())

write_tfrecord(7, new())
"""

READING = """
read_tfrecord("nowhere")

read_tfrecord("people/*.gz")

read_tfrecord("people", columns=["age", "age"])

read_tfrecord("people", columns="Age")

read_tfrecord("people", n_max=-1)

read_tfrecord("people", on_error=True)

read_tfrecord("people", schema="age LONGG")

read_tfrecord("people", schema="city LONG")

read_tfrecord("people", schema="AGE LONG")
read_tfrecord("people", schema="age LONG")

read_tfrecord("people", filter="city = Oslo")
read_tfrecord("people", filter="city = 'Oslo'")

read_tfrecord("people", filter="age >")

read_tfrecord("people", filter="age + 1")

read_tfrecord("people", shapes={"visits": (2,)})

read_tfrecord("people", shapes={"age": (2,)})

read_tfrecord("people", decode={"age": "image"})

read_tfrecord("people", split="train")

read_tfrecord("splits")
read_tfrecord("splits", split="train")
read_tfrecord("splits", split="all")

read_tfrecord("people.csv")

read_tfrecord("people.parquet")
batches("people.parquet", features="age", impute="mean", open=parquet_batches)

batches("people", open=parquet_batches)

read_tfrecord("cut.tfrecord")
read_tfrecord("cut.tfrecord", on_error="skip")

tfrecord_info("raw.tfrecord")
read_tfrecord("raw.tfrecord", record_type="ByteArray")

tfrecord_info("kinds")
read_tfrecord("kinds", columns="y")

tfrecord_stats("dates.csv")
tfrecord_stats("dates.csv", schema="day STRING")

tfrecord_stats(people, split="train")
"""

TRAINING = """
batches("people", features="age")
batches("people", features="age", impute="median")
batches("people", features="age", fill=0)
batches("people", features="age", filter="age IS NOT NULL")

batches("people", features="id", label="age", fill=0)
batches("people", features="id", label="age", fill={"age": 0})

batches("people", features="age", fill={"age": "none"})

batches("people", features="age", fill={"age": 0}, impute={"age": "mean"})

batches("people", features=["id", "kind"], stack=True)
batches("people", features=["id", "kind"], stack=True, encode="kind")

batches("people", features=["id", "visits"], stack=True)
batches("people", features=["id", "visits"], stack=True, pad=2)

batches("people", features="id", stack=["id"])

batches("wide", features="large", stack=True)
batches("wide", features="large", stack=True, normalize="large")
batches("wide", features="large")

batches("wide", features="id", stack=True)
batches("wide", features="id", stack=True, normalize="id")

batches("people", features="kind", encode={"kind": 10})
batches("people", features="kind", max_vocabulary={"kind": 10})

batches("people", features="kind", normalize="kind")

batches("people", features="id", label="kind", levels=["a"])
batches("people", features="id", label="kind", levels=["a", "b"])

batches("people", features="id", label="kind", levels=[1, 2])

batches("people", features="id", label="kind", balance={"a": 1})
batches("people", features="id", label="kind", balance={"a": 1, "b": 2})

batches("people", features="id", weight="id")

batches("people", features="id", labels="kind")

batches("people", features="id", bucket_by="id")

batches("people", features="visits", truncate="start")
batches("people", features="visits", truncate="start", pad=1)

batches("people", features="id", validation="id > 9")

batches("people", features="id", validation_split=20)

batches("people", features="id", num_shards=2, shard_index=2)

batches("people", features="id", initial_step=1)
batches("people", features="id", initial_epoch=1)

batches("people", plan=plan, normalize=True)
batches("people", plan=plan)

batches("people", plan=plan, label="kind")

batches("wide", plan=plan)

batches("people", plan="nowhere.json")

batches_rows([1, 2])
"""

SCORING = """
score("people", model)
score("people", model, inputs=["id", "age"])

score("people", model, inputs=["id"])

score("people", model, inputs=["id", "kind"])

score("people", model, inputs={"x": "id"})

score("people", model, inputs=["id", "age"], key_columns="name")

score("people", "nowhere")

score("people", "notes")

score("people", 7)

batches_predict(pairs, model)
batches_predict(pairs, model, inputs=["id", "age"])

export_model(model, "model.keras", plan)

export_model(model, "people.csv", plan)
"""


@pytest.fixture
def names(tmp_path, monkeypatch):
    """Make the files that the cases use, and return the names that they may use."""
    monkeypatch.chdir(tmp_path)
    people = pa.table(
        {
            "id": [1, 2, 3],
            "age": [30, None, 50],
            "city": ["Oslo", "Lima", None],
            "kind": ["a", "b", "a"],
            "visits": [[1], [1, 2], []],
        }
    )
    for path in ("people", "one.tfrecord", "splits/train", "splits/test"):
        write_tfrecord(people, path)
    write_tfrecord({"id": [2**24 + 1, 1], "large": [1e39, 0.0]}, "wide", doubles="exact")
    pq.write_table(people, "people.parquet")
    Path("people.csv").write_text("id,age\n1,30\n")
    Path("dates.csv").write_text("day\n01/02/2024\n")
    Path("cut.tfrecord").write_bytes(Path("one.tfrecord").read_bytes()[:-5])
    write_records(Path("raw.tfrecord"), [b"\xff\xff"])
    for folder in ("notes", "kinds"):
        Path(folder).mkdir()
    Path("notes/todo.txt").write_text("Buy milk.")
    for name, value in {"a": 1, "b": b"one"}.items():
        write_records(Path(f"kinds/{name}.tfrecord"), [example(x=[value], y=[1])])
    paths = (f"new-{number}" for number in range(1000))

    def batches(path, open=sparktfrecord.tfrecord_batches, **options):
        return list(open(path, output="numpy", **options))

    def score(path, model, **options):
        return sparktfrecord.batch_predict(path, model, next(paths), **options)

    public = ("batches_predict", "batches_rows", "export_model", "parquet_batches", "read_tfrecord")
    public += ("tfrecord_info", "tfrecord_stats", "write_tfrecord")
    return {name: getattr(sparktfrecord, name) for name in public} | {
        "pa": pa,
        "people": people,
        "plan": sparktfrecord.tfrecord_batches("people", features="kind", output="numpy").plan,
        "new": lambda: next(paths),
        "batches": batches,
        "score": score,
    }


def transcript(cases, names):
    blocks = []
    for case in cases.strip().split("\n\n"):
        call, *remedies = case.splitlines()
        with pytest.raises(TFRecordError) as raised:
            eval(call, names)
        message = str(raised.value).replace(f"{Path.cwd()}/", "")
        text = f"{type(raised.value).__name__}: {without_write_ids(message)}"
        for remedy in remedies:
            eval(remedy, names)
        lines = [f">>> {call}", *textwrap.wrap(text, 100, break_on_hyphens=False)]
        blocks.append("\n".join(lines + [f"Works: {remedy}" for remedy in remedies]))
    return "```text\n" + "\n\n".join(blocks) + "\n```\n"


def without_write_ids(message):
    return re.sub(r"\b[0-9a-f]{20}\b", "ID", message)


def check_snapshot(title, found):
    _, *parts = re.split(r"^## (.*)\n\n", SNAPSHOTS.read_text(), flags=re.MULTILINE)
    sections = {name: text.strip() for name, text in zip(parts[::2], parts[1::2], strict=True)}
    if os.environ.get("UPDATE_SNAPSHOTS"):
        sections[title] = found.strip()
        body = "".join(f"\n## {name}\n\n{text}\n" for name, text in sections.items())
        SNAPSHOTS.write_text(f"# Messages\n\nWritten by `test_messages.py`.\n{body}")
    assert found.strip() == sections.get(title)


@pytest.mark.filterwarnings("ignore::sparktfrecord.TFRecordWarning")
@pytest.mark.parametrize("title", ["Writing", "Reading", "Training"])
def test_messages_and_their_remedies(title, names):
    cases = {"Writing": WRITING, "Reading": READING, "Training": TRAINING}[title]
    check_snapshot(title, transcript(cases, names))


def test_messages_of_scoring_and_their_remedies(names):
    keras = pytest.importorskip("keras")
    names["model"] = keras.Sequential([keras.Input([2]), keras.layers.Dense(1)])
    names["pairs"] = sparktfrecord.tfrecord_batches("people", features=["id", "age"], fill=0)
    check_snapshot("Scoring", transcript(SCORING, names))
