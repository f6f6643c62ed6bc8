"""A broker for a desktop that has none: amqtt, on loopback, in a process that ends with its parent."""

import asyncio
import logging
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from fieldswarm.errors import InputError


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def embedded_broker() -> Iterator[str]:
    """Yields its URL."""
    if find_spec("amqtt") is None:
        raise ModuleNotFoundError(name="amqtt")
    port = free_port()
    command = [sys.executable, "-m", __name__, str(port)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as process:
        try:
            if not (process.stdout and process.stdout.readline()):
                raise InputError("the embedded broker did not start; run Mosquitto, and name it with --broker")
            yield f"mqtt://127.0.0.1:{port}"
        finally:
            process.kill()


async def _serve(port: int) -> None:
    from amqtt.broker import Broker
    from amqtt.session import Session

    class MendedBroker(Broker):  # type: ignore[misc]  # amqtt ships no types
        """amqtt 0.12 goes through everyone's subscriptions for a new client, and drops it unseen if they change."""

        async def _publish_retained_messages_for_subscription(
            self, subscription: tuple[str, int], session: Session
        ) -> None:
            if any(subscriber is session for subscriber, _ in self._subscriptions.get(subscription[0], ())):
                await super()._publish_retained_messages_for_subscription(subscription, session)

    listeners = {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}}
    plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
    await MendedBroker({"listeners": listeners, "plugins": plugins}).start()
    print("ready", flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    logging.disable()
    asyncio.run(_serve(int(sys.argv[1])))
