"""The `start` command, which carries all that a robot needs: it has no copy of the files."""

import zlib
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from fieldswarm.area.area import MAX_CELLS, Area
from fieldswarm.area.frame import Frame
from fieldswarm.config.mission import Mission
from fieldswarm.config.settings import Positive
from fieldswarm.errors import InputError
from fieldswarm.swarm.commands import Command
from fieldswarm.swarm.messages import Count, MalformedError, MissionId, Spot
from fieldswarm.swarm.records import Kind, Samples, parse_records
from fieldswarm.swarm.topics import MAX_BYTES, Name


class PackedArea(msgspec.Struct, frozen=True):
    rows: Annotated[int, Meta(ge=1)]
    columns: Annotated[int, Meta(ge=1)]
    origin: Spot
    cell_m: Positive
    free: bytes  # zlib of one bit a cell, from the south-west corner, row by row
    frame: Frame | None = None

    @classmethod
    def pack(cls, area: Area) -> "PackedArea":
        rows, columns = area.free.shape
        origin = float(area.origin[0]), float(area.origin[1])
        bits = zlib.compress(np.packbits(area.free).tobytes())
        return cls(rows, columns, origin, float(area.cell_m), bits, area.frame)

    def __post_init__(self) -> None:
        if self.rows * self.columns > MAX_CELLS:
            raise MalformedError(f"the area has {self.rows * self.columns} cells, and the limit is {MAX_CELLS}")

    def unpack(self) -> Area:
        cells = self.rows * self.columns
        try:
            bits = zlib.decompressobj().decompress(self.free, (cells + 7) // 8)
            free = np.unpackbits(np.frombuffer(bits, np.uint8))[:cells].reshape(self.rows, self.columns)
        except (zlib.error, ValueError) as error:
            raise MalformedError(f"the area's cells are damaged: {error}") from error
        return Area(free.view(bool), self.origin, self.cell_m, self.frame)


class Start(Command, frozen=True, kw_only=True):
    id: MissionId = ""  # names the mission
    mission: Mission
    area: PackedArea
    seed: Count = 0
    removed: tuple[Name, ...] = ()  # robots that have been taken away from where they were last heard
    members: tuple[Name, ...] = ()  # if any are named, no other robot joins late
    home_here: bool = False  # each robot's home is where it stands, and no longer its last launch
    earlier: dict[Name, bytes] = msgspec.field(default_factory=dict)  # records of earlier samples, by who took them

    def earlier_samples(self) -> Samples:
        return Samples.gather({name: parse_records(raw) for name, raw in self.earlier.items()}, Kind.SAMPLE)


def start_command(
    mission: Mission,
    area: Area,
    earlier: Samples,
    mission_id: str,
    tickets: dict[str, str],
    seed: int = 0,
    removed: tuple[str, ...] = (),
    members: tuple[str, ...] = (),
    utc_s: float | None = None,
    home_here: bool = False,
) -> bytes:
    rows = earlier.as_records(Kind.SAMPLE)
    start = Start(
        action="start",
        id=mission_id,
        robots=tuple(sorted(tickets)),
        tickets=tickets,
        mission=mission,
        area=PackedArea.pack(area),
        seed=seed,
        utc_s=utc_s,
        removed=removed,
        members=members,
        home_here=home_here,
        earlier={f"earlier-{index}": rows[earlier.robots == index].tobytes() for index in np.unique(earlier.robots)},
    )
    payload = msgspec.json.encode(start)
    if len(payload) > MAX_BYTES["command"]:
        raise InputError(
            f"the area and {len(earlier)} earlier samples need {len(payload)} bytes, and a start holds "
            f"{MAX_BYTES['command']}; thin the samples or coarsen the area"
        )
    return payload
