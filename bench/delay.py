"""Takes two loopback ports, and passes each request for the first on to the second, 20 ms late.

The bytes never leave the kernel, so this takes little from the two cores that it shares.
"""

import contextlib
import fcntl
import os
import socket
import sys
import threading
import time

DELAY_SECONDS = 0.02
_PIPE_BYTES = 1 << 20


def relay(source, target, before_sending):
    reading, writing = os.pipe()
    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with contextlib.suppress(OSError):
        while waiting := os.splice(source.fileno(), writing, _PIPE_BYTES):
            before_sending()
            while waiting:
                waiting -= os.splice(reading, target.fileno(), waiting)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)
    os.close(reading)
    os.close(writing)


def serve(client, server_port):
    is_new_request = threading.Event()
    is_new_request.set()

    def delay():
        if is_new_request.is_set():
            is_new_request.clear()
            time.sleep(DELAY_SECONDS)

    with client, socket.create_connection(("127.0.0.1", server_port)) as server:
        answers = threading.Thread(target=relay, args=(server, client, is_new_request.set))
        answers.start()
        relay(client, server, delay)
        answers.join()


with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as listener:
    while True:
        threading.Thread(target=serve, args=(listener.accept()[0], int(sys.argv[2]))).start()
