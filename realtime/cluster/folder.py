"""The directory of a server's workers: a folder that only their user can enter."""

import json
import os
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path

from antiphon.realtime.cluster.siblings import Address


class FolderDirectory:
    """Lists each worker's address in a file beside its socket."""

    def __init__(self, place: Path) -> None:
        self.place = place

    async def add(self, address: Address) -> None:
        if not (entry := _entry(address)).exists():
            draft = self.place / f"{os.getpid()}.draft"
            draft.write_text(json.dumps(astuple(address)))
            draft.replace(entry)

    async def remove(self, address: Address) -> None:
        _entry(address).unlink(missing_ok=True)

    async def addresses(self) -> list[Address]:
        found = []
        for entry in self.place.glob("*.address"):
            with suppress(FileNotFoundError):
                found.append(Address(*json.loads(entry.read_text())))
        return found


def _entry(address: Address) -> Path:
    return Path(address.place).with_suffix(".address")
