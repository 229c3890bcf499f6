"""moto's S3 server, which can run out of space. Takes a port.

After `POST /_room?5` it stores five more objects or parts. `POST /_room?inf` lifts that.
"""

import math
import sys

from moto.server import create_backend_app
from werkzeug import Request, Response, run_simple
from werkzeug.test import Client

s3 = create_backend_app("s3")
room = math.inf


@Request.application
def limited(request):
    global room
    if request.path == "/_room":
        room = float(request.query_string)
        return Response()
    room -= request.method == "PUT"
    if request.method == "PUT" and room < 0:
        request.get_data()
        return Response("<Error><Code>StorageFull</Code><Message>Full</Message></Error>", 507)
    return s3


Client(s3).put("/bucket")
run_simple("127.0.0.1", int(sys.argv[1]), limited, threaded=True)
