# Set before Python starts, so that no client asks a cloud's metadata address.
withr::local_envvar(
  AWS_EC2_METADATA_DISABLED = "true",
  AZURE_TOKEN_CREDENTIALS = "EnvironmentCredential",
  GCE_METADATA_HOST = "127.0.0.1:9",
  NO_GCE_CHECK = "true",
  # Tests' jobs are too short to repay Java's optimizing compiler.
  SPARK_SUBMIT_OPTS = "-XX:+UseSerialGC -XX:TieredStopAtLevel=1",
  .local_envir = teardown_env()
)
