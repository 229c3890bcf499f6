library(sparktfrecord)
library(sparklyr, warn.conflicts = FALSE)
library(tensorflow)
reticulate::py_require("tensorflow")

species <- levels(iris$Species)
path <- file.path(tempdir(), "iris")

# Spark to TFRecord
sc <- spark_connect(master = "local")
sdf_copy_to(sc, iris) |>
  ft_string_indexer_model("Species", "label", labels = species) |>
  spark_write_tfrecord(path, write_locality = "local")
spark_disconnect(sc)
print(tfrecord_info(path))

# TFRecord to TensorFlow, with no parse spec written by hand
keras <- reticulate::import("keras")
keras$utils$set_random_seed(1L)

spec <- tfrecord_spec(path)
measurements <- c("Sepal_Length", "Sepal_Width", "Petal_Length", "Petal_Width")
parse <- function(records) {
  features <- tf$io$parse_example(records, spec)
  x <- tf$stack(unname(features[measurements]), axis = 1L)
  reticulate::tuple(x, features$label)
}
records <- tfrecord_dataset(list.files(path, full.names = TRUE))
dataset <- records$shuffle(150L)$batch(16L)$map(parse)

model <- keras$Sequential(list(
  keras$Input(list(4L)),
  keras$layers$Dense(32L, activation = "relu"),
  keras$layers$Dense(3L, activation = "softmax")
))
model$compile(
  optimizer = keras$optimizers$Adam(0.005),
  loss = "sparse_categorical_crossentropy",
  metrics = list("accuracy")
)
history <- model$fit(dataset, epochs = 80L, shuffle = FALSE, verbose = 0L)

accuracy <- model$evaluate(dataset, verbose = 0L, return_dict = TRUE)$accuracy
chances <- model$predict(matrix(c(4.9, 3.2, 1.4, 0.2), 1), verbose = 0L)
cat(sprintf("\nAccuracy: %.3f\n", accuracy))
cat(sprintf(
  "Prediction for (4.9, 3.2, 1.4, 0.2): %s (probability %.3f)\n",
  species[which.max(chances)], max(chances)
))
