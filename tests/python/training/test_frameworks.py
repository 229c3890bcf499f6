"""Batches of arrays: their forms, and PyTorch's, JAX's and Keras's ways of taking them."""

import copy
import importlib.util

import numpy as np
import pyarrow as pa
import pytest

from processes import run_together
from sparktfrecord import tfrecord_batches, write_tfrecord
from sparktfrecord.errors import ArgumentError, DataLossError
from sparktfrecord.schema.types import VECTOR
from stores import flat, ids, numbered, stored


def needs(*modules):
    absent = [name for name in modules if not importlib.util.find_spec(name)]
    return pytest.mark.skipif(bool(absent), reason=f"{' and '.join(absent)} is not installed")


@pytest.fixture
def make(tmp_path):
    return stored("plain", numbered(641), tmp_path / "data", 300)


@pytest.mark.parametrize(
    "output",
    ["numpy", pytest.param("torch", marks=needs("torch")), pytest.param("jax", marks=needs("jax"))],
)
def test_every_kind_of_tensor_has_an_array_form(output, tmp_path):
    table = {
        "x": [0.5, 1.5, 2.5],
        "text": ["a", "", "c"],
        "ragged": [[[1], [2, 3]], [], [[4]]],
        "padded": [[1], [2, 3], [4]],
        "vector": pa.array([{"type": 0, "size": 9, "indices": [7], "values": [2.0]}] * 3, VECTOR),
        "y": ["b", "a", "b"],
    }
    write_tfrecord(table, tmp_path, vectors="sparse")
    options = {"label_encoding": "one_hot", "pad": {"padded": "longest"}, "shuffle": False}
    (features, labels), (last, _) = tfrecord_batches(
        tmp_path, 2, label="y", output=output, **options
    )
    assert type(labels).__module__.startswith(output) and labels.tolist() == [[0, 1], [1, 0]]
    assert (features["x"].tolist(), list(features["text"])) == ([0.5, 1.5], [b"a", b""])
    assert (features["padded"].tolist(), last["padded"].tolist()) == ([[1, 0], [2, 3]], [[4]])
    (values, inner), outer = features["ragged"]
    assert [one.tolist() for one in (values, inner, outer)] == [[1, 2, 3], [0, 1, 3], [0, 2, 2]]
    assert [one.tolist() for one in features["vector"]] == [[2, 2], [7, 7], [0, 1, 2]]


@needs("jax")
@pytest.mark.parametrize("value", [2**31, 2.0**24 + 1])
def test_jax_never_cuts_an_id(value, tmp_path):
    write_tfrecord({"id": [value]}, tmp_path, doubles="exact")
    with pytest.raises(DataLossError, match=rf'"id" holds {int(value)}, which JAX would cut'):
        list(tfrecord_batches(tmp_path, output="jax"))


def test_a_state_dict_resumes_after_the_last_batch_taken(make):
    options = {"shuffle": True, "output": "numpy"}
    whole, stopped = make(32, **options), make(32, **options)
    epochs = [ids(whole) for _ in range(3)]
    assert ids(stopped) == epochs[0] and stopped.state_dict()["epoch"] == 1
    running = iter(stopped)
    assert ids(next(running) for _ in range(7)) == epochs[1][:7]
    resumed = make(32, **options)
    resumed.load_state_dict(state := stopped.state_dict())
    resumed.set_epoch(1)
    assert (ids(copy.deepcopy(resumed)), ids([resumed[-1]])) == (epochs[1][7:], epochs[1][-1:])
    assert [ids(resumed), ids(resumed)] == [epochs[1][7:], epochs[2]]
    half = make(16, num_shards=2, **options)
    half.load_state_dict(state)
    assert ids(half)[0] == epochs[1][7][:16]
    with pytest.raises(ArgumentError, match="`global batch size` was 32, and here it is 16"):
        make(16, **options).load_state_dict(state)


@pytest.mark.slow
@needs("torch")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_workers": 2},
        {"num_workers": 2, "multiprocessing_context": "fork"},
        {"num_workers": 3, "multiprocessing_context": "fork", "persistent_workers": True},
        {"num_workers": 2, "multiprocessing_context": "spawn", "persistent_workers": True},
    ],
    ids=str,
)
def test_a_data_loader_gives_the_same_epochs_with_any_workers(options, make, tmp_path):
    source = f"""
        import json, sys
        from sparktfrecord import TFRecordError, tfrecord_batches
        from stores import ids

        if __name__ == "__main__":
            path = sys.argv[2] + "/data"
            batches = tfrecord_batches(path, 8, shuffle=True, output="torch", initial_step=5)
            import torch

            loader = torch.utils.data.DataLoader(batches, batch_size=None, **{options})
            next(iter(loader))
            epochs = []
            for _ in range(3):
                torch.manual_seed(0)
                epochs.append(ids(loader))
            try:
                state = batches.state_dict()["epoch"]
            except TFRecordError:
                state = "refused"
            print(json.dumps([len(loader), epochs, state]))
    """
    plain = make(8, shuffle=True, output="numpy", initial_step=5)
    expected = [81, [ids(plain) for _ in range(3)], "refused" if options else 3]
    assert run_together(source, 1, tmp_path) == [expected]


@pytest.mark.slow
@needs("torch")
def test_two_ranks_of_ddp_see_every_row_once(make, tmp_path):
    source = """
        import json, sys
        from sparktfrecord import tfrecord_batches
        import torch

        if __name__ == "__main__":
            rank, folder, port, _ = sys.argv[1:]
            batches = tfrecord_batches(f"{folder}/data", 32, "id", shuffle=True, output="torch")
            address = f"tcp://127.0.0.1:{port}"
            torch.distributed.init_process_group("gloo", address, world_size=2, rank=int(rank))
            model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
            loader = torch.utils.data.DataLoader(batches, batch_size=None, num_workers=2)
            epochs = []
            for _ in range(4):
                epochs.append([])
                for batch in loader:
                    model(batch["id"].float()[:, None]).sum().backward()
                    epochs[-1].append(batch["id"].tolist())
            torch.distributed.destroy_process_group()
            print(json.dumps(epochs))
    """
    ranks = run_together(source, 2, tmp_path, GLOO_SOCKET_IFNAME="lo")
    for first, second in zip(*ranks, strict=True):
        assert len(first) == len(second) == 11
        assert sorted(flat(first + second)) == list(range(641))
    assert ranks[0][0] != ranks[0][1]


@pytest.mark.slow
@needs("tensorflow")
def test_two_workers_of_tensorflows_strategy_see_every_row_once(make, tmp_path):
    source = """
        import json, os, sys
        from sparktfrecord import tfrecord_batches

        rank, folder, *ports = sys.argv[1:]
        cluster = {"worker": [f"127.0.0.1:{port}" for port in ports]}
        task = {"type": "worker", "index": int(rank)}
        os.environ["TF_CONFIG"] = json.dumps({"cluster": cluster, "task": task})
        import tensorflow as tf

        strategy = tf.distribute.MultiWorkerMirroredStrategy()
        batches = tfrecord_batches(f"{folder}/data", 32, "filler", "id")
        if rank == "0":
            next(iter(batches))
        shared, epochs = strategy.experimental_distribute_dataset(batches), []
        for _ in range(2):
            epochs.append([])
            for _, labels in shared:
                strategy.reduce("sum", strategy.run(tf.size, [labels]), None)
                epochs[-1] += strategy.experimental_local_results(labels)[0].numpy().tolist()
        print(json.dumps(epochs))
    """
    workers = run_together(source, 2, tmp_path)
    for first, second in zip(*workers, strict=True):
        assert sorted(first + second) == list(range(641)) and abs(len(first) - len(second)) <= 1
    assert workers[0][0] != workers[0][1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "output"),
    [
        pytest.param(backend, output, marks=needs("keras", backend, output))
        for backend, output in [
            ("tensorflow", "tensorflow"),
            ("tensorflow", "numpy"),
            ("jax", "jax"),
            ("jax", "numpy"),
            ("torch", "torch"),
        ]
    ],
)
def test_keras_trains_and_a_restored_backup_gets_the_same_rows(backend, output, tmp_path):
    x = np.sort(np.random.default_rng(0).normal(size=600))
    write_tfrecord({"a": -x, "x": x, "y": np.where(x > 0, "up", "down")}, tmp_path / "data")
    source = f"""
        import json, sys
        from sparktfrecord import keras_inputs, tfrecord_batches

        def fit(*callbacks):
            options = {{"label": "y", "validation_split": 0.2, "output": "{output}"}}
            batches, held_out = tfrecord_batches(sys.argv[2] + "/data", 32, **options)
            import keras

            keras.utils.set_random_seed(0)
            inputs = {{"x": keras_inputs(batches)["x"]}}
            model = keras.Model(inputs, keras.layers.Dense(1, "sigmoid")(inputs["x"]))
            model.compile(keras.optimizers.SGD(1.0), "binary_crossentropy", metrics=["accuracy"])
            callbacks = [*callbacks, at_each_epoch(batches.set_epoch)] if callbacks else []
            model.fit(batches, validation_data=held_out, epochs=4, verbose=0, callbacks=callbacks)
            weights = [one.item() for one in model.get_weights()]
            return weights, model.evaluate(held_out, verbose=0)[1]

        def at_each_epoch(action):
            return keras.callbacks.LambdaCallback(on_epoch_begin=lambda epoch, _: action(epoch))

        def backup():
            return keras.callbacks.BackupAndRestore(sys.argv[2] + "/backup")

        whole = fit()
        import keras

        try:
            fit(backup(), at_each_epoch(lambda epoch: 1 / (2 - epoch)))
        except ZeroDivisionError:
            print(json.dumps([whole, fit(backup())]))
    """
    ((whole, restored),) = run_together(source, 1, tmp_path, KERAS_BACKEND=backend)
    assert whole == restored and whole[0][0] > 1 and whole[1] > 0.95


def test_numpy_batches_load_no_framework(make, tmp_path):
    source = """
        import json, sys
        from sparktfrecord import tfrecord_batches

        batches = tfrecord_batches(sys.argv[2] + "/data", output="numpy")
        rows = sum(len(batch["id"]) for batch in batches)
        print(json.dumps([rows, list({"tensorflow", "keras", "torch", "jax"} & set(sys.modules))]))
    """
    assert run_together(source, 1, tmp_path) == [[641, []]]
