# SPDX-License-Identifier: BSD-2-Clause
"""Everything that both hosts did during a test, in the order in which it happened."""

import re
import time

CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]")


class Journal:
    def __init__(self) -> None:
        self._entries: list[tuple[float, str, str]] = []

    def note(self, source: str, text: str) -> None:
        self._entries.append((time.monotonic(), source, text))

    def clear(self) -> None:
        self._entries = []

    def lines(self) -> list[str]:
        entries = list(self._entries)
        return [
            f"{when - entries[0][0]:7.3f} {source} " + CONTROL.sub(lambda c: repr(c[0])[1:-1], text)
            for when, source, text in entries
        ]
