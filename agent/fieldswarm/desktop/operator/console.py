"""A commander that also listens in on the fleet, for the live page, an export or an emulation."""

import msgspec

from fieldswarm.daemon.broker_table import BrokerTable
from fieldswarm.daemon.link import Delivery
from fieldswarm.desktop.operator.commander import Commander
from fieldswarm.desktop.operator.fleet_view import FleetView
from fieldswarm.desktop.runs.run import Run, run_from_log
from fieldswarm.swarm.messages import decode
from fieldswarm.swarm.topics import MAX_BYTES


class Console(Commander):
    channels = ("status", "reply", "swarm", "brief")

    def __init__(self, table: BrokerTable) -> None:
        super().__init__(table)
        self.fleet = FleetView()

    def run_so_far(self) -> Run | None:
        """None until the mission is known."""
        with self.lock:
            fleet = self.fleet
            if fleet.start is None or fleet.area is None:
                return None
            crew = {name: status for name, status in self.statuses.items() if status.mission == fleet.mission_id}
            return run_from_log(fleet.start, fleet.area, fleet.log, crew, fleet.orders.extension_s)

    def hear(self, now_s: float, delivery: Delivery) -> None:
        if delivery.channel in ("swarm", "brief"):
            self.fleet.hear(now_s, delivery.sender, decode(delivery.payload, MAX_BYTES[delivery.channel]))
        else:
            super().hear(now_s, delivery)

    def tick(self, now_s: float) -> None:
        heard = {name: status for name, status in self.statuses.items() if name in self.heard_at_s}
        for command in self.fleet.requests(now_s, heard):
            self.link.publish("command", msgspec.json.encode(command))
