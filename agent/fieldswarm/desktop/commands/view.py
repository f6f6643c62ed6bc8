"""`fieldswarm view`: the live page, or a finished run played back."""

import threading
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack, suppress
from pathlib import Path

from fieldswarm.desktop.commands.terminal import add_broker_arguments, broker_table
from fieldswarm.desktop.operator.console import Console
from fieldswarm.desktop.viewer.live import Live
from fieldswarm.desktop.viewer.playback import Playback
from fieldswarm.desktop.viewer.scene import check_background
from fieldswarm.desktop.viewer.server import LOOPBACK, Source, serve


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", type=Path, metavar="RUN", help="a run folder (default: the fleet, live)")
    add_broker_arguments(parser)
    parser.add_argument("--background", type=Path, metavar="IMAGE.tif", help="a GeoTIFF to show behind the map")
    parser.add_argument("--port", type=int, default=0, help="of the page (default: any free one)")
    parser.add_argument("--host", default=LOOPBACK, help="this computer's address on the network, to serve a phone")
    parser.add_argument("--no-browser", action="store_true", help="only print the page's address")


def run(arguments: Namespace) -> None:
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        background = arguments.background and check_background(arguments.background)
        source: Source
        if arguments.run:
            source = Playback(arguments.run, background)
        else:
            source = Live(stack.enter_context(Console(broker_table(arguments))), background)
        url = stack.enter_context(serve(source, arguments.port, not arguments.no_browser, arguments.host))
        print(f"Page: {url}\nCtrl-C closes it, and changes nothing else.", flush=True)
        threading.Event().wait()
