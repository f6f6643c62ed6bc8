"""ArduPilot Rover's own simulator, and a pilot for it. ARDUPILOT names a source tree in which it has been built.

A stock build takes its simulated transmitter on every address, so run it on a closed network.
"""

import os
import subprocess
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from pymavlink import mavutil, mavwp

from brokers import wait_for
from emulated.autopilot import GUIDED
from emulated.wires import free_udp_port

# A sounder that gives a steady depth is all that the stock boats lack.
SOUNDER = {"RNGFND1_TYPE": 1, "RNGFND1_PIN": 0, "RNGFND1_SCALING": 12.12, "RNGFND1_MAX": 50, "RNGFND1_ORIENT": 25}
SOUNDER |= {"SIM_SONAR_POS_Z": -3}
NO_LISTENER = {"SERIAL2_PROTOCOL": -1}  # that port would listen on every address


class SimulatedBoat(ExitStack):
    def __init__(self, folder, number, place, skid=False, speedup=1, **parameters):
        super().__init__()
        if not (tree := os.environ.get("ARDUPILOT")):
            pytest.skip("ARDUPILOT does not name a source tree with the Rover simulator built")
        self.port = free_udp_port()
        pilot_port = free_udp_port()
        self.wake = []
        self.heard = {}
        self.texts = []
        (folder := folder / f"autopilot-{number}").mkdir()
        settings = SOUNDER | NO_LISTENER | parameters
        (folder / "own.parm").write_text("".join(f"{key} {value}\n" for key, value in settings.items()))
        stock = [
            Path(tree, f"Tools/autotest/default_params/{name}.parm") for name in ("rover", "motorboat", "rover-skid")
        ]
        ports = [f"udpclient:127.0.0.1:{pilot_port}", f"udpclient:127.0.0.1:{self.port}"]
        command = [
            Path(tree, "build/sitl/bin/ardurover"), "--model", "motorboat-skid" if skid else "motorboat",
            "--home", f"{place[1]},{place[0]},0,0", "--speedup", str(speedup), "--rate", "200",
            "--rc-in-port", str(free_udp_port()), "--defaults", ",".join(map(str, [*stock[: 2 + skid], "own.parm"])),
            *(f"--serial{index}={port}" for index, port in enumerate(ports)),
        ]  # fmt: skip
        self.link = self.enter_context(closing(mavutil.mavlink_connection(f"udpin:127.0.0.1:{pilot_port}")))
        log = self.enter_context((folder / "log").open("w"))
        self.callback(self.enter_context(subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)).kill)
        self.throttle_us = None  # the stick, once the pilot touches it
        ending = threading.Event()
        (listener := threading.Thread(target=self._listen, args=(ending,), daemon=True)).start()
        self.callback(listener.join)
        self.callback(ending.set)

    def hand_over(self):
        """Arm it in GUIDED, as soon as it lets us."""

        def ready():
            if beat := self.heard.get("HEARTBEAT"):
                self.link.set_mode(GUIDED)
                self.link.mav.command_long_send(1, 1, 511, 0, mavutil.mavlink.MAVLINK_MSG_ID_SIMSTATE, 2e5, *[0] * 5)
                if beat.custom_mode == GUIDED and any("is using GPS" in text for text in self.texts):
                    self.link.arducopter_arm()
            time.sleep(0.3)
            return beat and beat.base_mode & 128 and beat.custom_mode == GUIDED

        wait_for(ready, 120)

    def run_mission(self, path):
        """Upload a file of waypoints as a ground station does, and switch to AUTO."""
        (loader := mavwp.MAVWPLoader(1, 1)).load(str(path))
        self._items = loader.wpoints
        self.link.mav.mission_count_send(1, 1, len(self._items))
        assert wait_for(lambda: self.heard.get("MISSION_ACK"), 60).type == mavutil.mavlink.MAV_MISSION_ACCEPTED
        self.link.mav.request_data_stream_send(1, 1, mavutil.mavlink.MAV_DATA_STREAM_EXTRA3, 1, 1)
        self.link.set_mode("AUTO")
        wait_for(lambda: "SYSTEM_TIME" in self.heard and self.link.flightmode == "AUTO")

    def set(self, name, value):
        self.link.param_set_send(name, value)

    def _listen(self, ending):
        while not ending.is_set():
            if message := self.link.recv_match(blocking=True, timeout=0.2):
                self.heard[message.get_type()] = message
                if message.get_type() == "SIMSTATE":  # the truth
                    self.wake.append((message.lng / 1e7, message.lat / 1e7))
                    if self.throttle_us:
                        self.link.mav.rc_channels_override_send(1, 1, 0, 0, self.throttle_us, *[0] * 5)
                elif message.get_type() == "MISSION_REQUEST":
                    self.link.mav.send(self._items[message.seq])
                elif message.get_type() == "STATUSTEXT":
                    self.texts.append(message.text)
