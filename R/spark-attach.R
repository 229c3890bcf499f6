# Python reaches the connection's JVM through a py4j gateway that listens on
# loopback, asks for a secret, and ends with the JVM.
attachment <- function(sc, call = caller_env()) {
  if (is.null(sc$state$sparktfrecord)) {
    check_attachable(sc, call)
    release_closed_connections()
    sc$state$sparktfrecord <- attach_python(sc, call)
    the$connections <- c(the$connections, list(sc))
    release_on_disconnect()
  }
  sc$state$sparktfrecord
}

attach_python <- function(sc, call) {
  version <- sparklyr::invoke(sparklyr::spark_context(sc), "version")
  # A gateway connection did not start Spark, so only the JVM knows its home.
  home <- sc$spark_home %||%
    sparklyr::invoke_static(sc, "java.lang.System", "getenv", "SPARK_HOME")
  core("attach:use_pyspark_of", version, home, .call = call)

  handover <- sparklyr::invoke_new(
    sc,
    "java.util.concurrent.atomic.AtomicReference",
    sparklyr::spark_session(sc)
  )
  secret <- core("attach:new_secret", .call = call)
  # This kind of server lets a stream call Python on the stream's own thread.
  port <- sparklyr::invoke_new(
    sc, "py4j.ClientServer$ClientServerBuilder", handover
  ) |>
    sparklyr::invoke("javaPort", 0L) |>
    sparklyr::invoke("authToken", secret) |>
    sparklyr::invoke("build") |>
    sparklyr::invoke("getJavaServer") |>
    sparklyr::invoke("getListeningPort")
  python <- core("attach:attach", port, secret, .call = call)
  list(python = python, handover = handover)
}

check_attachable <- function(sc, call) {
  refuse <- function(...) {
    message <- c("The Spark driver must run on the same machine as R.", ...)
    abort_kind(message, "setup", call = call)
  }

  is_client <- inherits(sc, "spark_shell_connection") &&
    sparklyr::invoke(sparklyr::spark_context(sc), "deployMode") == "client"
  if (!is_client) {
    refuse(i = "Connect with `method = \"shell\"` in client deploy mode.")
  }
  # R describes a socket as "->host:port".
  host <- sub("^->(.*):[0-9]+$", "\\1", summary(sc$backend)$description)
  if (!core("attach:is_this_machine", host, .call = call)) {
    refuse(
      x = paste0("This connection's gateway is on ", host, "."),
      i = "Run R on that machine, or use Spark Connect through pysparklyr."
    )
  }
}

# sparklyr calls this option as soon as it has told the JVM to end. With a hook
# of the user's own in its place, we let go at the next connection.
release_on_disconnect <- function() {
  if (is.null(getOption("sparklyr.connect.ondisconnect"))) {
    options(sparklyr.connect.ondisconnect = release_closed_connections)
  }
}

release_closed_connections <- function() {
  is_open <- vapply(the$connections, is_still_open, logical(1))
  closed <- the$connections[!is_open]
  the$connections <- the$connections[is_open]
  for (sc in closed) {
    sc$state$sparktfrecord$python$close()
  }
  hook <- getOption("sparklyr.connect.ondisconnect")
  if (!any(is_open) && identical(hook, release_closed_connections)) {
    options(sparklyr.connect.ondisconnect = NULL)
  }
}

# R gives a closed socket's number to the next, so that it seems open again.
is_still_open <- function(sc) {
  id <- function(socket) attr(socket, "conn_id")
  sparklyr::connection_is_open(sc) &&
    identical(id(getConnection(sc$backend)), id(sc$backend))
}

# A pysparklyr connection already holds a PySpark session.
is_pysparklyr <- function(sc) {
  inherits(sc, "pyspark_connection")
}

python_session <- function(sc, call = caller_env()) {
  if (is_pysparklyr(sc)) {
    return(sc$state$spark_context)
  }
  core(attachment(sc, call)$python$session, .call = call)
}

python_table <- function(x, call = caller_env()) {
  sc <- sparklyr::spark_connection(x)
  if (is_pysparklyr(sc)) {
    return(sparklyr::spark_dataframe(x)$pyspark_obj)
  }
  attached <- attachment(sc, call)
  sparklyr::invoke(attached$handover, "set", sparklyr::spark_dataframe(x))
  core(attached$python$table, .call = call)
}

sparklyr_table <- function(table, sc) {
  name <- sparklyr::random_string("sparktfrecord")
  table$createOrReplaceTempView(name)
  refuse_as_stage(dplyr::tbl(sc, name), name)
}

# ft_dplyr_transformer() would put a pipeline's input in the place of this view,
# and so drop what the view does. It does that wherever the name stands.
refuse_as_stage <- function(table, name) {
  message <- paste(
    "This table cannot be a stage by way of ft_dplyr_transformer().",
    "To score in a pipeline, use ft_tf_predict()."
  )
  guard <- sprintf(
    "IF('%s' = '__THIS__', raise_error('%s'), TRUE)", name, message
  )
  dplyr::filter(table, dplyr::sql(!!guard))
}
