"""Masking the values of secret environment variables in text and in byte streams."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

MASK = "***"
_SECRET_NAME = re.compile("TOKEN|SECRET|PASSWORD|CREDENTIAL|_KEY", re.IGNORECASE)
_MIN_SECRET_LENGTH = 8


def find_secrets(environment: Mapping[str, str]) -> list[str]:
    """Return the secrets of `environment` and of this process, longest first.

    A multi-line value counts with either line ending, and so does each of its lines.
    """
    secrets = set()
    for variables in (environment, os.environ):
        for name in filter(_SECRET_NAME.search, variables):
            value = variables[name]
            if len(value) >= _MIN_SECRET_LENGTH:
                secrets |= {value, value.replace("\n", "\r\n"), *map(str.strip, value.splitlines())}
    return sorted((s for s in secrets if len(s) >= _MIN_SECRET_LENGTH), key=len, reverse=True)


def mask_secrets(text: str, environment: Mapping[str, str]) -> str:
    """Return `text` with `***` for each secret of `environment` and of this process."""
    secrets = [secret for secret in find_secrets(environment) if secret in text]
    return re.sub("|".join(map(re.escape, secrets)), MASK, text) if secrets else text


class StreamMasker:
    """Masks `secrets`, given longest first, in a stream, however it is split into chunks."""

    def __init__(self, secrets: list[str]) -> None:
        self._secrets = list(map(os.fsencode, secrets))
        self._withheld = b""

    def mask_chunk(self, chunk: bytes, is_last: bool = False) -> bytes:
        """Return the masked data, less a suffix that the next chunk could complete to a secret."""
        data = self._withheld + chunk
        end = len(data) if is_last else self._find_incomplete_secret(data)
        parts: list[bytes] = []
        offset = 0
        if secrets := [secret for secret in self._secrets if secret in data]:
            for match in re.finditer(b"|".join(map(re.escape, secrets)), data):
                if match.start() >= end:
                    break
                parts += data[offset : match.start()], MASK.encode()
                offset = match.end()
        self._withheld = data[max(offset, end) :]
        return b"".join([*parts, data[offset:end]])

    def _find_incomplete_secret(self, data: bytes) -> int:
        """Return the offset of the longest suffix of `data` that is a secret's proper prefix."""
        end = len(data)
        for secret in self._secrets:
            offset = max(0, len(data) - len(secret) + 1)
            while (offset := data.find(secret[:1], offset, end)) >= 0:
                if secret.startswith(data[offset:]):
                    end = offset
                offset += 1
        return end
