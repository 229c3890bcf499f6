"""Spark's long traces as one short error of ours."""

import contextlib
import re
import sys
from collections.abc import Iterator

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException

from sparktfrecord import errors

_OWN_ERROR = re.compile(r"^sparktfrecord\.errors\.(\w+): (.*)", re.MULTILINE)
_MISSING_MODULE = re.compile(r"ModuleNotFoundError: No module named '(\w+)")
_OTHER_PYTHON = re.compile(r"Python in worker has different version:? \(?(\d+)[.,] ?(\d+)")
_NO_PYTHON = re.compile(r'Cannot run program "([^"]*)"')
_CAUSE = re.compile(r"^(?:Caused by: |: )?((?:\w+\.)*\w*(?:Error|Exception)\b: .*)", re.MULTILINE)
_LIBRARIES = "numba, pyarrow, isal, platformdirs and tqdm"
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
        f"They need Python {driver} with {_LIBRARIES}: install what is missing, or point "
        "PYSPARK_PYTHON at such a Python before connecting."
    )
    if own := _OWN_ERROR.search(trace):
        error: errors.TFRecordError = getattr(errors, own[1])(own[2])
        return error
    if other := _OTHER_PYTHON.search(trace):
        return errors.SetupError(
            f"The executors run Python {other[1]}.{other[2]}, but the driver {driver}. {remedy}"
        )
    if missing := _MISSING_MODULE.search(trace):
        return errors.SetupError(
            f'The executors\' Python lacks the module "{missing[1]}". {remedy}'
        )
    if absent := _NO_PYTHON.search(trace):
        return errors.SetupError(f'The executors have no Python at "{absent[1]}". {remedy}')
    causes = _CAUSE.findall(trace) or [trace.strip().partition("\n")[0]]
    return errors.SparkJobError(f"Spark failed: {causes[-1][:_MAX_MESSAGE]}")
