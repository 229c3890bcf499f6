"""Every use of PySpark's private names, so that a new Spark has one file to be checked against."""

import importlib
import json
from collections.abc import Iterator
from functools import partial
from typing import Any, cast

import pyarrow as pa
import pyspark
from py4j.clientserver import JavaParameters, PythonParameters
from py4j.java_gateway import GatewayParameters, JavaGateway, JavaObject, java_import
from pyspark import SparkConf, SparkContext, SparkFiles
from pyspark.rdd import PythonEvalType
from pyspark.sql import DataFrame, SparkSession, functions
from pyspark.sql.types import DataType
from pyspark.sql.utils import is_remote

from sparktfrecord.spark.gateway import Gateway
from sparktfrecord.spark.versions import release
from sparktfrecord.threads import in_background

# What pyspark's own launcher imports into the JVM's view.
_JAVA_IMPORTS = (
    "org.apache.spark.SparkConf",
    "org.apache.spark.api.java.*",
    "org.apache.spark.api.python.*",
    "org.apache.spark.ml.python.*",
    "org.apache.spark.mllib.api.python.*",
    "org.apache.spark.resource.*",
    "org.apache.spark.sql.api.python.*",
    "org.apache.spark.sql.hive.*",
    "scala.Tuple2",
)
_SQL_IMPORTS = {
    3: ("org.apache.spark.sql.*",),
    4: (
        "org.apache.spark.sql.Encoders",
        "org.apache.spark.sql.OnSuccessCall",
        "org.apache.spark.sql.functions",
        "org.apache.spark.sql.classic.*",
    ),
}

# py4j forgets a JVM object when Python drops its last reference to it.
_addressed_sessions: list[Any] = []


def is_classic(spark: SparkSession) -> bool:
    """Whether the session's JVM is within reach, as it is not through Spark Connect."""
    return "_jsc" in vars(spark)


def jvm(spark: SparkSession) -> Any:
    return spark._jvm


def scala_context(spark: SparkSession) -> Any:
    return spark.sparkContext._jsc.sc()


def optimized_plan(table: DataFrame) -> Any:
    """Plan anew. A table keeps its first plan, with that moment's `now()` and cache."""
    return table.select("*")._jdf.queryExecution().optimizedPlan()


def analyzed_plan(table: DataFrame) -> Any:
    return table._jdf.queryExecution().analyzed()


def physical_plan(table: DataFrame) -> Any:
    return table._jdf.queryExecution().sparkPlan()


def table_of_plan(spark: SparkSession, plan: Any, java_session: Any = None) -> DataFrame:
    # By its whole name, which takes one call to the JVM and not one for each package.
    name = "classic.Dataset" if release(spark.version) >= (4, 0) else "Dataset"
    dataset = getattr(jvm(spark), f"org.apache.spark.sql.{name}")
    return DataFrame(dataset.ofRows(java_session or spark._jsparkSession, plan), spark)


def with_settings(table: DataFrame, settings: dict[str, str]) -> DataFrame:
    """Return the table in a copy of its session, where settings are no other thread's concern."""
    spark = table.sparkSession
    copy = spark._jsparkSession.cloneSession()
    for name, value in settings.items():
        copy.conf().set(name, value)
    return table_of_plan(spark, analyzed_plan(table), copy)


def has_arrow_functions() -> bool:
    return hasattr(functions, "arrow_udf")


def arrow_function(function: Any, result_type: DataType, is_iterator: bool = False) -> Any:
    """Make a column function of one on Arrow arrays, or on an iterator over tuples of them.

    Before Spark 4.1 it must be the latter.
    """
    kinds: Any = PythonEvalType
    if not has_arrow_functions():
        function, kind = partial(_by_way_of_pandas, function), kinds.SQL_SCALAR_PANDAS_ITER_UDF
    else:
        kind = kinds.SQL_SCALAR_ARROW_ITER_UDF if is_iterator else kinds.SQL_SCALAR_ARROW_UDF
    create: Any = importlib.import_module(f"pyspark.sql.{'connect.' * is_remote()}udf")
    return create.UserDefinedFunction(function, result_type, "sparktfrecord", kind)


def _by_way_of_pandas(function: Any, calls: Iterator[tuple[Any, ...]]) -> Iterator[Any]:
    import pandas as pd

    class Unconverted(pd.Series):
        """PySpark would make Python objects of the values, which are as Spark takes them."""

        def apply(self, *arguments: Any, **options: Any) -> Any:
            return self

    for result in function(tuple(map(pa.array, arguments)) for arguments in calls):
        yield Unconverted(pd.arrays.ArrowExtensionArray(result))


def hadoop_settings(spark: SparkSession, pattern: str) -> dict[str, str]:
    """Return what the session's own readers and writers would see, its SQL settings included."""
    return _settings(jvm(spark), spark._jsparkSession, pattern)


def session_address(spark: SparkSession) -> dict[str, Any]:
    """Return what another process on the driver needs to reach the session. It has a secret."""
    _addressed_sessions.append(session := spark._jsparkSession)
    gateway = cast(Any, spark.sparkContext._gateway).gateway_parameters
    return {"port": gateway.port, "secret": gateway.auth_token, "session": session._target_id}


def hadoop_settings_at(address: dict[str, Any], pattern: str) -> dict[str, str]:
    parameters = GatewayParameters(port=address["port"], auth_token=address["secret"])
    gateway = JavaGateway(gateway_parameters=parameters)
    try:
        # The session is not this process's to release.
        gateway.gateway_property.enable_memory_management = False
        session = JavaObject(address["session"], gateway._gateway_client)
        gateway.gateway_property.enable_memory_management = True
        return _settings(gateway.jvm, session, pattern)
    finally:
        gateway.close()


def _settings(java: Any, session: Any, pattern: str) -> dict[str, str]:
    found = session.sessionState().newHadoopConf().getValByRegex(pattern)
    # As JSON, because each entry of a Java map would be a call of its own.
    mapper = getattr(java, "com.fasterxml.jackson.databind.ObjectMapper")
    return dict(json.loads(mapper().writeValueAsString(found)))


class Attachment:
    """The gateway's entry point is an AtomicReference, through which R hands over JVM objects."""

    def __init__(self, port: int, secret: str) -> None:
        self._gateway = Gateway(
            JavaParameters(port=port, auth_token=secret, auto_convert=True),
            PythonParameters(port=0, eager_load=False),
        )
        for name in _JAVA_IMPORTS + _SQL_IMPORTS[release(pyspark.__version__)[0]]:
            java_import(self._gateway.jvm, name)
        self._make_current(None, None)
        # On the main thread, SparkContext would take Ctrl-C away from R for good.
        self._session = in_background(self._wrap_session).result()

    def _wrap_session(self) -> Any:
        java_session = self._gateway.entry_point.get()
        java_context = self._gateway.jvm.JavaSparkContext(java_session.sparkContext())
        conf = SparkConf(_jconf=java_context.getConf())
        context: Any = SparkContext(gateway=self._gateway, jsc=java_context, conf=conf)
        # When sparklyr ends the JVM, this server would print a trace into the R console.
        context._accumulatorServer.handle_error = lambda request, address: None
        return SparkSession(context, java_session)

    def session(self) -> Any:
        self._make_current(self._session.sparkContext, self._session)
        return self._session

    def table(self) -> Any:
        """Take the table that R has just handed over."""
        return DataFrame(self._gateway.entry_point.getAndSet(None), self.session())

    def close(self) -> None:
        """Let go of a JVM that is ending or has ended."""
        context = self._session.sparkContext
        self._gateway.close()
        # This waits for the server's next poll, which R need not do.
        in_background(context._accumulatorServer.shutdown)
        if SparkContext._active_spark_context is context:
            self._make_current(None, None)
            SparkContext._gateway = SparkContext._jvm = None

    def _make_current(self, context: Any, session: Any) -> None:
        """PySpark keeps one context in class attributes, where R may hold several connections."""
        SparkContext._gateway, SparkContext._jvm = self._gateway, self._gateway.jvm
        SparkContext._active_spark_context = SparkFiles._sc = context
        SparkSession._instantiatedSession = SparkSession._activeSession = session
