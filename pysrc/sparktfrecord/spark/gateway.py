"""A py4j gateway to a JVM that someone else ends, at any moment."""

import contextlib
from typing import Any

from py4j import protocol
from py4j.clientserver import SHUTDOWN_FINALIZER_WORKER, ClientServer, JavaClient

_KEPT = (protocol.ENTRY_POINT_OBJECT_ID, protocol.GATEWAY_SERVER_OBJECT_ID)
_RELEASE = protocol.MEMORY_COMMAND_NAME + protocol.MEMORY_DEL_SUBCOMMAND_NAME


class Gateway(ClientServer):
    """Once a second, a thread of py4j's tells the JVM which objects Python has dropped.

    That thread outlives `close()`, and prints a traceback if the JVM ends before it answers.
    """

    def _create_gateway_client(self) -> JavaClient:
        dropped = self._create_finalizer_worker()
        return _Client(self.java_parameters, self.python_parameters, finalizer_deque=dropped)

    def close(self, *arguments: Any, **options: Any) -> None:
        client = self._gateway_client
        client.is_connected = False
        # The thread takes its next task from this end.
        client.finalizer_deque.append(SHUTDOWN_FINALIZER_WORKER)
        super().close(*arguments, **options)


class _Client(JavaClient):
    def garbage_collect_object(self, target_id: str, enqueue: bool = True) -> None:
        if not self.is_connected or target_id in _KEPT:
            return
        if enqueue:
            super().garbage_collect_object(target_id)
            return
        # Not through `send_command`, which logs a failure. A JVM that has ended holds nothing.
        with contextlib.suppress(protocol.Py4JError, OSError):
            connection = self._get_connection()
            try:
                connection.send_command(f"{_RELEASE}{target_id}\ne\n")
            except protocol.Py4JNetworkError:
                connection.close()
            else:
                self._give_back_connection(connection)
