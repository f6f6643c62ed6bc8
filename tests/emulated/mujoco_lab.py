"""Two-wheeled rovers in MuJoCo's physics, behind the MQTT devices, in the room of the `lab` example.

A barrel stands there that the area's file lacks. Each rover reports it with its pose, when it is near.
"""

import cmath
import json
import math
from urllib.parse import urlsplit

import msgspec
import mujoco
import numpy as np
from paho.mqtt.client import CallbackAPIVersion, Client
from scipy import ndimage

from brokers import wait_for
from emulated.fleet import Fleet
from fieldswarm.area.grid import free_centres
from fieldswarm.desktop.formats.areas import read_grid
from fieldswarm.desktop.scenario import load_scenario

WHEEL_RADIUS_M = 0.04
TRACK_M = 0.2
STEP_S = 0.004
POSE_NOISE = (0.01, 0.01, 0.02)
BARREL = 3.3 + 0.7j
BARREL_M = 0.3
SIGHT_M = 1.5
ROVER = """
<body name="{n}" pos="{x} {y} 0.04"><freejoint/>
  <geom type="cylinder" size="0.15 0.02" pos="0 0 0.01" mass="4"/>
  <geom size="0.015" pos="0.11 0 -0.0245" condim="1" priority="1"/>
  <geom size="0.015" pos="-0.11 0 -0.0245" condim="1" priority="1"/>
  <body pos="0 0.1 0"><joint name="left{n}" axis="0 1 0" armature="0.003"/><geom size="0.0405" mass="0.2"/></body>
  <body pos="0 -0.1 0"><joint name="right{n}" axis="0 1 0" armature="0.003"/><geom size="0.0395" mass="0.2"/></body>
</body>"""


def field(points):
    x, y = np.transpose(points)
    return 50 + 4 * np.sin(1.3 * x) * np.cos(y) + 8 * np.exp(-((x - 5.5) ** 2) - (y - 3.5) ** 2)


def model_of(area, starts):
    width, height = area.size_m
    boxes = [(-1, 0, 0, height), (width, width + 1, 0, height), (0, width, -1, 0), (0, width, height, height + 1)]
    for rows, columns in ndimage.find_objects(ndimage.label(~area.free)[0]):
        boxes.append(area.cell_m * np.array([columns.start, columns.stop, rows.start, rows.stop]))
    walls = "".join(
        f'<geom type="box" pos="{(w + e) / 2} {(s + n) / 2} 0.2" size="{(e - w) / 2} {(n - s) / 2} 0.2"/>'
        for w, e, s, n in boxes
    )
    walls += f'<geom type="cylinder" pos="{BARREL.real} {BARREL.imag} 0.2" size="{BARREL_M} 0.2"/>'
    rovers = "".join(ROVER.format(n=n, x=x, y=y) for n, (x, y) in enumerate(starts))
    motors = "".join(
        f'<velocity joint="{side}{n}" kv="0.1" forcerange="-0.3 0.3"/>'
        for n in range(len(starts))
        for side in ("left", "right")
    )
    return mujoco.MjModel.from_xml_string(
        f'<mujoco><option timestep="{STEP_S}" integrator="implicitfast"/><default><geom friction="0.4"/></default>'
        f'<worldbody><geom type="plane" size="0 0 1"/>{walls}{rovers}</worldbody><actuator>{motors}</actuator></mujoco>'
    )


class Lab:
    def __init__(self, url, area, starts, seed):
        self.model = model_of(area, starts)
        self.data = mujoco.MjData(self.model)
        self.random = np.random.default_rng(seed)
        self.contacts = 0
        self.orders = {}
        self.rovers = range(len(starts))
        self.client = Client(CallbackAPIVersion.VERSION2)
        self.client.on_message = self._hear
        self.client.connect("127.0.0.1", urlsplit(url).port)
        self.client.subscribe("lab/+/velocity")
        self.client.loop_start()

    def _hear(self, _client, _data, message):
        order = json.loads(message.payload)
        self.orders[int(message.topic.split("/")[1])] = order, self.data.time + order["valid_for_s"]

    def pose(self, n):
        body = self.data.body(str(n))
        return np.array([*body.xpos[:2], math.atan2(body.xmat[3], body.xmat[0])])

    def advance(self, time_s):
        for n, (order, expiry_s) in list(self.orders.items()):
            speeds_m_s = order["forward_m_s"] + order["turn_rad_s"] * TRACK_M / 2 * np.array([-1, 1])
            self.data.ctrl[2 * n : 2 * n + 2] = speeds_m_s / WHEEL_RADIUS_M * (self.data.time < expiry_s)
        mujoco.mj_step(self.model, self.data, max(1, round((time_s - self.data.time) / STEP_S)))
        self.contacts += np.count_nonzero(self.data.contact.geom.min(1) > 0)  # geom 0 is the floor
        for n in self.rovers:
            pose = self.pose(n)
            told = dict(zip(("x_m", "y_m", "heading_rad"), pose + self.random.normal(0, POSE_NOISE), strict=True))
            if abs(barrel := (BARREL - complex(*pose[:2])) / cmath.rect(1, pose[2])) < SIGHT_M:
                told["obstacles"] = [{"forward_m": barrel.real, "left_m": barrel.imag, "radius_m": BARREL_M}]
            self.client.publish(f"lab/{n}/pose", json.dumps(told))
            self.client.publish(f"lab/{n}/field", json.dumps({"value": field(pose[:2]) + self.random.normal(0, 0.2)}))


def survey(url, folder, speedup, duration_s=None, seed=0):
    """Runs `lab`, and gives the contacts, the farthest rover from its start, and the map's relative error."""
    scenario = load_scenario("lab")
    area = scenario.area
    starts = scenario.world.starts
    tables = {name: msgspec.to_builtins(getattr(scenario.mission, name)) for name in ("mission", "fleet", "sensor")}
    tables = {name: {key: value for key, value in table.items() if value is not None} for name, table in tables.items()}
    tables["fleet"]["drive"] = "differential"
    tables["mission"]["duration_s"] = duration_s = duration_s or scenario.mission.mission.duration_s
    lab = Lab(url, area, starts, seed)
    with Fleet(url, folder, lab.advance, speedup) as fleet:
        fleet.callback(lab.client.disconnect)
        for n in lab.rovers:
            topics = {"sensor": "field", "pose": "pose", "drive": "velocity"}
            fleet.launch(
                f"rover-{n}", {r: {"driver": "mqtt", "url": url, "topic": f"lab/{n}/{t}"} for r, t in topics.items()}
            )
        fleet.start(tables | {"area": {"raster": str(scenario.folder / "lab.asc")}})
        wait_for(lambda: fleet.all_in("done"), duration_s / speedup + 90)
        run = fleet.export()
    points = free_centres(area)
    error = np.sqrt(np.nanmean((read_grid(run / "map.asc").at(points) - field(points)) ** 2)) / field(points).std()
    return lab.contacts, max(math.dist(lab.pose(n)[:2], starts[n]) for n in lab.rovers), error
