"""Read the output of a demo, its runner or a build."""

from __future__ import annotations

import os
import re
from typing import IO

_TAIL_LINES = 30
_TAIL_BYTES = 8192
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[mK]")


def decode_text(data: bytes) -> str:
    return _COLOUR_CODE.sub("", data.decode("utf-8", "backslashreplace"))


def read_tail(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
    return "\n".join(map(decode_text, file.read(_TAIL_BYTES).splitlines()[-_TAIL_LINES:]))
