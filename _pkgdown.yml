destination: .build/site

# Both would ask CRAN about the package, which needs a network.
home:
  sidebar: false
news:
  cran_dates: false

reference:
  - title: Write and read
    contents:
      - spark_write_tfrecord
      - stream_write_tfrecord
      - spark_read_tfrecord
      - spark_register_tfrecord
      - write_tfrecord
      - read_tfrecord
  - title: Train
    contents:
      - tfrecord_batches
      - keras_inputs
      - tfrecord_dataset
  - title: Score
    contents:
      - spark_tf_predict
      - ft_tf_predict
      - batch_predict
      - batches_predict
  - title: Clusters
    contents:
      - pack_environment
  - title: Inspect
    contents:
      - tfrecord_info
      - tfrecord_stats
      - tfrecord_schema
      - tfrecord_sitrep
