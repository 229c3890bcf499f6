"""An HTTP proxy on loopback that notes each request, and can make it fail."""

import contextlib
import http.client
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

THROTTLED, DROPPED, CUT_SHORT, ANSWER_LOST = "throttled", "dropped", "cut short", "answer lost"
_OF_ONE_HOP = ("Connection", "Transfer-Encoding")


@dataclass
class Request:
    method: str
    path: str
    headers: dict[str, str]


@dataclass
class Proxy:
    port: int = 0
    requests: list[Request] = field(default_factory=list)
    # Takes a request. Returns None, one of the faults above, or a status and an error's code.
    fault: object = lambda request: None


@contextlib.contextmanager
def proxy_to(port):
    proxy = Proxy()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def relay(self):
            headers = {name.lower(): value for name, value in self.headers.items()}
            body = self.rfile.read(int(headers.get("content-length", 0)))
            proxy.requests.append(request := Request(self.command, unquote(self.path), headers))
            fault = proxy.fault(request)
            self.close_connection = fault in (DROPPED, CUT_SHORT, ANSWER_LOST)
            if fault == THROTTLED or isinstance(fault, tuple):
                status, code = (503, "SlowDown") if fault == THROTTLED else fault
                error = f"<Error><Code>{code}</Code><Message>No</Message></Error>".encode()
                self.answer(status, [("Content-Length", len(error))], error)
            elif fault != DROPPED:
                with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as server:
                    server.request(self.command, self.path, body, dict(self.headers))
                    content = (reply := server.getresponse()).read()
                found = [one for one in reply.getheaders() if one[0] not in _OF_ONE_HOP]
                found += [("Content-Length", len(content))] * reply.chunked
                if fault != ANSWER_LOST:
                    self.answer(
                        reply.status, found, content[: len(content) >> (fault == CUT_SHORT)]
                    )

        def answer(self, status, headers, content):
            self.send_response_only(status)
            for name, value in headers:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else content)

        def log_message(self, *_):
            pass

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay
        disable_nagle_algorithm = True

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        proxy.port = server.server_port
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield proxy
        finally:
            server.shutdown()
