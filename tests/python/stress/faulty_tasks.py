"""A write whose last task meets a fault. Executors import this too."""

import os
import signal
import time
from pathlib import Path

import psutil
from pyspark import TaskContext

from sparktfrecord.tfrecord.write import Write

POINTS = ("before any row", "midway", "with its files complete")


def kill_worker(marks):
    os.kill(os.getpid(), signal.SIGKILL)


def kill_executor(marks):
    """Its Python worker lives on for a while, and goes on writing."""
    next(one for one in psutil.Process().parents() if one.name() == "java").kill()


def fail(marks):
    raise OSError("an injected fault")


def straggle(marks):
    """Wait for a second attempt to start, and then race it."""
    deadline = time.monotonic() + 60
    while len(list(marks.iterdir())) < 2 and time.monotonic() < deadline:
        time.sleep(0.01)


class FaultyWrite(Write):
    def __init__(self, fault, point, attempts, marks, *arguments):
        """The first `attempts` meet the fault. Each leaves a file in the folder `marks`."""
        super().__init__(*arguments)
        self._fault, self._point, self._attempts, self._marks = fault, point, attempts, Path(marks)

    def stage(self, batches, task=None):
        staged = super().stage(self._passing(batches), task)
        self._reach("with its files complete")
        return staged

    def _passing(self, batches):
        self._reach("before any row")
        for index, batch in enumerate(batches):
            yield batch
            if index == 0:
                self._reach("midway")

    def _reach(self, point):
        task = TaskContext.get()
        if point == self._point and task.partitionId() == 3:
            (self._marks / str(task.taskAttemptId())).touch()
            if len(list(self._marks.iterdir())) <= self._attempts:
                self._fault(self._marks)
