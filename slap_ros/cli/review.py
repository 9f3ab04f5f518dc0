"""`slap review`: serve the review page."""

import argparse

from slap_ros.review.server import open_server
from slap_ros.storage.workdir import Workdir


def run(args: argparse.Namespace) -> None:
    server, address = open_server(Workdir(args.workdir).require(), args.port)
    print(f"Open {address}\nEach answer is saved at once. Ctrl-C ends it.", flush=True)
    server.serve_forever()
