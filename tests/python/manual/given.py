"""What the reference pages take for granted: imports, a Spark session, tables and files.

The README, the walk-through and the recipes get none of this, so they must stand on their own.
"""

import json
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from sparktfrecord import export_model, tfrecord_batches, tfrecord_schema, write_tfrecord

CLICKS = pa.table(
    {
        "user": range(6),
        "day": [date(2024, 6, day) for day in (1, 1, 2, 2, 3, 3)],
        "price": [2.5, 8.0, None, 4.0, 1.5, 3.0],
        "clicked": [1, 0] * 3,
    }
)

_R = "library(sparktfrecord)\n"
_R_SPARK = f"""{_R}
sc <- sparklyr::spark_connect("local")
"""
_R_CUSTOMERS = f"""{_R_SPARK}
customers <- sparklyr::spark_read_csv(sc, "customers", "examples/customers.csv")
"""
_PYTHON = "from sparktfrecord import *\nimport keras\n"
_PYTHON_SPARK = f"""{_PYTHON}
from pyspark.sql import SparkSession
spark = SparkSession.builder.getOrCreate()
"""
_PYTHON_CUSTOMERS = f"""{_PYTHON_SPARK}
customers = spark.read.csv("examples/customers.csv", header=True, inferSchema=True)
"""
PRELUDES = {
    ("files.md", "r"): f"""{_R}
first_day <- read_tfrecord("clicks")[1, ]
today <- read_tfrecord("clicks")[6, ]
""",
    ("plan.md", "python"): _PYTHON_CUSTOMERS,
    ("plan.md", "r"): _R_CUSTOMERS,
    ("predict.md", "python"): _PYTHON_CUSTOMERS,
    ("predict.md", "r"): _R_CUSTOMERS,
    ("reading.md", "python"): _PYTHON,
    ("reading.md", "r"): _R,
    ("spark.md", "python"): f"""{_PYTHON_SPARK}
table = spark.read.parquet("events")
spark_register_tfrecord(spark)
""",
    ("spark.md", "r"): f"""{_R_SPARK}
table <- sparklyr::spark_read_parquet(sc, "events", "events", memory = FALSE)
""",
    ("statistics.md", "python"): _PYTHON,
    ("statistics.md", "r"): _R,
    ("streams.md", "python"): f"""{_PYTHON_SPARK}
today = spark.read.parquet("events")
events = spark.readStream.schema(today.schema).parquet("events")
spark_register_tfrecord(spark)
""",
    ("streams.md", "r"): f"""{_R_SPARK}
events <- sparklyr::stream_read_parquet(sc, "events")
""",
    ("tensors.md", "python"): _PYTHON,
    ("tensors.md", "r"): _R,
    ("training.md", "python"): _PYTHON,
    ("training.md", "r"): _R,
}


def clicks(folder):
    write_tfrecord(CLICKS, folder / "clicks", partition_by="day")
    write_tfrecord(CLICKS.slice(4), folder / "today")


def events(folder):
    (folder / "events").mkdir()
    pq.write_table(CLICKS, folder / "events" / "first.parquet")


def digits(folder):
    for split in ("train", "test"):
        write_tfrecord({"label": list(range(10))}, folder / "digits" / split)


def customers(folder):
    options = pyarrow.csv.ConvertOptions(strings_can_be_null=True)
    table = pyarrow.csv.read_csv(folder / "examples" / "customers.csv", convert_options=options)
    write_tfrecord(table, folder / "customers")


def scenes(folder):
    import cv2

    photo = cv2.imencode(".jpg", np.zeros((48, 64, 3), np.uint8))[1].tobytes()
    depth = np.zeros((48, 64), np.float16).tobytes()
    columns = {"photo": [photo] * 2, "depth": [depth] * 2, "kind": ["street", "field"]}
    write_tfrecord(columns, folder / "scenes")


def signs(folder):
    for frames in (2, 3):
        points = dict.fromkeys("xyz", np.zeros(frames * 543))
        pq.write_table(pa.table(points), folder / f"{frames}.parquet")
    (folder / "train.csv").write_text("path,sign\n2.parquet,yes\n3.parquet,no\n")


def penguins(folder):
    columns = {"species": ["Adelie", "Adelie", "Gentoo"], "mass": [3750, 3800, 5000]}
    write_tfrecord(columns, folder / "penguins", compression="gzip")
    tfrecord_schema(folder / "penguins", folder / "schema.pbtxt")


def models(folder):
    import keras

    def dense(inputs, *outputs):
        return keras.Sequential([keras.Input([inputs]), keras.layers.Dense(*outputs)])

    customers(folder)
    batches = tfrecord_batches(
        folder / "customers", 32, ["spend", "visits"], "outcome", impute="median", stack=True
    )
    for name in ("outcome", "churn"):
        export_model(dense(2, 3, "softmax"), folder / "models" / name, batches)
    dense(2, 1).export(folder / "models" / "plain", verbose=False)
    (folder / "requests").mkdir()
    lines = (json.dumps({"id": number, "spend": 30.5, "visits": 4}) for number in (1, 2))
    (folder / "requests" / "first.json").write_text("\n".join(lines))


FILES = {
    "beam.md": (penguins,),
    "command-line.md": (signs, models),
    "files.md": (clicks,),
    "predict.md": (models,),
    "reading.md": (clicks, digits),
    "spark.md": (events,),
    "statistics.md": (clicks,),
    "streams.md": (events,),
    "tensors.md": (scenes,),
    "training.md": (customers, signs),
}


def make_files(page, folder):
    for make in FILES.get(page, ()):
        make(folder)
