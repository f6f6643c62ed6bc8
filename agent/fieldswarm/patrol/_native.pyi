from typing import Any

# cffi builds these from native/patrol/patrol.h.
ffi: Any
lib: Any
