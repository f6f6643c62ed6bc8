"""Writes the C that joins patrol.h to Python. The build runs it."""

import sys
from pathlib import Path

from cffi import FFI

header = Path(__file__).with_name("patrol.h").read_text(encoding="utf-8")
builder = FFI()
builder.cdef("\n".join(line for line in header.splitlines() if not line.startswith("#")))
builder.set_source("fieldswarm.patrol._native", '#include "patrol.h"')
builder.emit_c_code(sys.argv[1])
