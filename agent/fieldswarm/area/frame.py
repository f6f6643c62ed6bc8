"""Ties an area's metric frame to the Earth."""

import msgspec


class Frame(msgspec.Struct, frozen=True):
    crs: str
