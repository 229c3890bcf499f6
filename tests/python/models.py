"""Small models for the tests of scoring."""

import keras
import tensorflow as tf


def saved(folder, function, signature_name="serving_default", **specs):
    """Save a function of named tensors as a SavedModel."""
    module = tf.Module()
    named = {name: tf.TensorSpec(*spec, name=name) for name, spec in specs.items()}
    signature = tf.function(function, autograph=False).get_concrete_function(**named)
    tf.saved_model.save(module, str(folder), {signature_name: signature})
    return str(folder)


def scaling(folder, factor):
    return saved(folder, lambda x: {"y": x * factor}, x=([None], tf.float32))


def two_headed():
    keras.utils.set_random_seed(0)
    numbers, tokens = (
        keras.Input([3], name="Sepal.Numbers"),
        keras.Input([None], dtype="int32", name="tokens"),
    )
    embedded = keras.layers.GlobalAveragePooling1D()(keras.layers.Embedding(10, 2)(tokens))
    hidden = keras.layers.Dropout(0.5)(keras.layers.Concatenate()([numbers, embedded]))
    heads = [
        keras.layers.Dense(1, name="score")(hidden),
        keras.layers.Dense(3, name="classes")(hidden),
    ]
    return keras.Model([numbers, tokens], heads)


def own_prediction(folder, signature, tensor):
    """Run a SavedModel with one input and one output in a plain TensorFlow session."""
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        chosen = tf.compat.v1.saved_model.loader.load(session, ["serve"], str(folder))
        chosen = chosen.signature_def[signature]
        (given,), (wanted,) = chosen.inputs.values(), chosen.outputs.values()
        return session.run(wanted.name, {given.name: tensor})
