"""Spark's long traces as one short error of ours."""

import contextlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException

from sparktfrecord import errors
from sparktfrecord.spark.libraries import package_of

_OWN_ERROR = re.compile(r"^sparktfrecord\.errors\.(\w+): (.*)", re.MULTILINE)
_MISSING_MODULE = re.compile(r"ModuleNotFoundError: No module named '(\w+)")
_OTHER_PYTHON = re.compile(r"Python in worker has different version:? \(?(\d+)[.,] ?(\d+)")
_NO_PYTHON = re.compile(r'Cannot run program "([^"]*)"')
_CAUSE = re.compile(r"^(?:Caused by: |: )?((?:\w+\.)*\w*(?:Error|Exception)\b: .*)", re.MULTILINE)
_UNSEEN_FILE = re.compile(
    r"^(?:sparktfrecord\.errors\.PathError: Cannot read (/.*): No such file or directory"
    r"|FileNotFoundError: \[Errno 2\] No such file or directory: '(/.*)')",
    re.MULTILINE,
)
_MAX_MESSAGE = 600


@contextlib.contextmanager
def short_errors() -> Iterator[None]:
    try:
        yield
    except (Py4JError, PySparkException) as failure:
        error = shorten(str(failure))
        error.spark_trace = str(failure)  # type: ignore[attr-defined]
        raise error from None


def shorten(trace: str) -> errors.TFRecordError:
    driver = f"{sys.version_info.major}.{sys.version_info.minor}"
    remedy = (
        "Before connecting, point PYSPARK_PYTHON (or spark.pyspark.python, if that is set) at a "
        f"Python {driver} with the executors' libraries, or send them one with pack_environment()."
    )
    if (unseen := _UNSEEN_FILE.search(trace)) and Path(unseen[1] or unseen[2]).exists():
        return unshared_file(unseen[1] or unseen[2])
    if own := _OWN_ERROR.search(trace):
        error: errors.TFRecordError = getattr(errors, own[1])(own[2])
        return error
    if other := _OTHER_PYTHON.search(trace):
        return errors.SetupError(
            f"The executors run Python {other[1]}.{other[2]}, but the driver {driver}. {remedy}"
        )
    if missing := _MISSING_MODULE.search(trace):
        return errors.SetupError(
            f'The executors\' Python lacks the module "{missing[1]}". Install '
            f"{package_of(missing[1])} there, or give them another Python. {remedy}"
        )
    if absent := _NO_PYTHON.search(trace):
        return errors.SetupError(f'The executors have no Python at "{absent[1]}". {remedy}')
    causes = _CAUSE.findall(trace) or [trace.strip().partition("\n")[0]]
    return errors.SparkJobError(f"Spark failed: {causes[-1][:_MAX_MESSAGE]}")


def unshared_file(path: str) -> errors.PathError:
    return errors.PathError(
        f"An executor cannot find {path}, which is on the driver's own disk. Put the files on "
        "shared storage, such as HDFS, a bucket or a folder that every host mounts."
    )
