"""Running code in new processes, which can import `stores`."""

import json
import os
import socket
import subprocess
import sys
import textwrap
from contextlib import ExitStack
from pathlib import Path


def run_together(source, count, folder, **environment):
    """Each gets its rank, the folder and free loopback ports. Return what each prints last."""
    script = folder / "script.py"
    script.write_text(textwrap.dedent(source))
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        ports = [str(probe.getsockname()[1]) for probe in probes]
    paths = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    options = {"env": os.environ | {"PYTHONPATH": paths} | environment, "text": True}
    options |= {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with ExitStack() as stack:
        children = []
        for rank in range(count):
            command = [sys.executable, script, str(rank), folder, *ports]
            children.append(stack.enter_context(subprocess.Popen(command, **options)))
            stack.callback(children[-1].kill)
        outputs = [child.communicate(timeout=200) for child in children]
    for child, (_, errors) in zip(children, outputs, strict=True):
        assert child.returncode == 0, errors[-4000:]
    return [json.loads(printed.splitlines()[-1]) for printed, _ in outputs]
