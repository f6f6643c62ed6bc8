"""One emulated robot: the real daemon, with its devices and radio faults supplied by the emulator."""

import logging
import sys
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

import msgspec
from msgspec.structs import replace

from fieldswarm.config.settings import import_from
from fieldswarm.config.world import Fault
from fieldswarm.core.events import shifted
from fieldswarm.daemon.broker_table import BrokerTable
from fieldswarm.daemon.link import Delivery, Link
from fieldswarm.daemon.loop import ROBOT_CHANNELS, Daemon
from fieldswarm.desktop.simulation.radio import Radio
from fieldswarm.swarm.topics import Channel
from fieldswarm_bridge.protocols import Sensed, Velocity
from fieldswarm_bridge.rig import Project


class Setup(msgspec.Struct, frozen=True):
    names: list[str]
    index: int
    data: str
    broker: BrokerTable
    speedup: float
    control_period_s: float
    machine_boot: str
    radio_faults: list[Fault]
    method: str
    import_path: list[str]  # the emulator's, on which it found the method


class RemoteBody:
    """Asks the emulator for a `Sensed` with null, and drives with a velocity. It is an error once that has gone."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.world_time_s = -1.0
        self.in_range = True

    def set_channels(self, names: Sequence[str]) -> None:
        pass

    def set_frame(self, project: Project | None) -> None:
        pass

    def sense(self, now_s: float) -> Sensed:
        self._connection.send_bytes(msgspec.msgpack.encode(None))
        sensed, self.in_range = msgspec.msgpack.decode(self._connection.recv_bytes(), type=tuple[Sensed, bool])
        assert sensed.pose is not None
        self.world_time_s = sensed.pose.time_s
        return shifted(sensed, now_s - self.world_time_s)

    def command(self, now_s: float, velocity: Velocity) -> None:
        self._connection.send_bytes(msgspec.msgpack.encode("off" if velocity.off else velocity))

    def close(self) -> None:
        self._connection.close()


class FaultyLink(Link):
    def __init__(self, setup: Setup, body: RemoteBody) -> None:
        super().__init__(setup.broker, setup.names[setup.index], ROBOT_CHANNELS)
        # A message crosses two links, which together lose the stated share.
        faults = [replace(fault, share=1 - (1 - (fault.share or 0.0)) ** 0.5) for fault in setup.radio_faults]
        self._setup = setup
        self._body = body
        self._radio = Radio(faults, setup.index)

    def publish(self, channel: Channel, payload: bytes) -> None:
        if self._gets_through():
            super().publish(channel, payload)

    def take(self) -> Delivery | None:
        while delivery := super().take():
            if self._gets_through():
                return delivery
        return None

    def _gets_through(self) -> bool:
        return self._body.in_range and bool(self._radio.delays_s(None, self._setup.index, self._body.world_time_s))


def main() -> None:
    logging.basicConfig(level=logging.ERROR, format="%(message)s")
    connection = Connection(int(sys.argv[1]))
    with suppress(EOFError, ConnectionError):
        setup = msgspec.msgpack.decode(connection.recv_bytes(), type=Setup)
        body = RemoteBody(connection)
        import_from(*map(Path, setup.import_path))
        Daemon(
            setup.names[setup.index],
            Path(setup.data),
            FaultyLink(setup, body),
            body,
            speedup=setup.speedup,
            control_period_s=setup.control_period_s,
            machine_boot=setup.machine_boot,
            methods=[setup.method],
        ).run()


if __name__ == "__main__":
    main()
