"""A PySpark session over the JVM of a sparklyr connection."""

import importlib.metadata
import secrets
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from sparktfrecord.errors import SetupError
from sparktfrecord.spark.versions import check_spark_version, release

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


def new_secret() -> str:
    """R's random numbers follow `set.seed()`, so the gateway's secret is made here."""
    return secrets.token_hex(32)


def use_pyspark_of(version: str, spark_home: str) -> None:
    """See that `import pyspark` gives the JVM's own version."""
    check_spark_version(version)
    if "pyspark" not in sys.modules and _installed_version() != version:
        sys.path[:0] = map(str, sorted(Path(spark_home, "python", "lib").glob("*.zip")))
    try:
        import pyspark
    except ModuleNotFoundError:
        raise SetupError(f"Python has no pyspark. Install pyspark {version} there.") from None
    if release(pyspark.__version__) != release(version):
        raise SetupError(
            f"Python has loaded pyspark {pyspark.__version__}, but the connection runs Spark "
            f"{version}. Restart R, and connect to that Spark first."
        )


def _installed_version() -> str | None:
    try:
        return importlib.metadata.version("pyspark")
    except importlib.metadata.PackageNotFoundError:
        return None


class Attachment:
    """The gateway's entry point is an AtomicReference, through which R hands over JVM objects."""

    def __init__(self, port: int, secret: str) -> None:
        import pyspark
        from py4j.clientserver import ClientServer, JavaParameters, PythonParameters
        from py4j.java_gateway import java_import

        self._gateway = ClientServer(
            JavaParameters(port=port, auth_token=secret, auto_convert=True),
            PythonParameters(port=0, eager_load=False),
        )
        for name in _JAVA_IMPORTS + _SQL_IMPORTS[release(pyspark.__version__)[0]]:
            java_import(self._gateway.jvm, name)
        self._make_current(None, None)
        # On the main thread, SparkContext would take Ctrl-C away from R for good.
        with ThreadPoolExecutor(1) as other_thread:
            self._session = other_thread.submit(self._wrap_session).result()

    def _wrap_session(self) -> Any:
        from pyspark import SparkConf, SparkContext
        from pyspark.sql import SparkSession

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
        from pyspark.sql import DataFrame

        return DataFrame(self._gateway.entry_point.getAndSet(None), self.session())

    def close(self) -> None:
        """Let go of a JVM that has ended."""
        from pyspark import SparkContext

        context = self._session.sparkContext
        context._accumulatorServer.shutdown()
        self._gateway.close()
        if SparkContext._active_spark_context is context:
            self._make_current(None, None)
            SparkContext._gateway = SparkContext._jvm = None

    def _make_current(self, context: Any, session: Any) -> None:
        """PySpark keeps one context in class attributes, where R may hold several connections."""
        from pyspark import SparkContext, SparkFiles
        from pyspark.sql import SparkSession

        SparkContext._gateway, SparkContext._jvm = self._gateway, self._gateway.jvm
        SparkContext._active_spark_context = SparkFiles._sc = context
        SparkSession._instantiatedSession = SparkSession._activeSession = session
