"""A small file for each pinned session, in the profile's own folder.

It is apart from the store because the store is a setting, which can be lost along with the cutoff.
"""

import os
import time
import uuid
from pathlib import Path

from pydantic import BaseModel

from ..archive.host.settings import Profile
from ..archive.ledger.cutoffs import Cutoff, Cutoffs
from ..archive.ledger.store import digest


class Move(BaseModel):
    time: float
    """The time is in seconds since 1970, as Hermes gives the start of a session."""
    cutoffs: list[Cutoff]


class PinFile(BaseModel):
    """These names are a stored format: add to them, and change none."""

    session: str
    store: str
    moves: list[Move]

    def cutoffs(self, at: float | None = None) -> Cutoffs:
        """Return the session's latest cutoffs, or those that it had at a time."""
        moves = [move for move in self.moves if at is None or move.time <= at]
        if not moves:
            return {}
        return {cutoff.origin: cutoff for cutoff in moves[-1].cutoffs}


def read(profile: Profile, session_id: str) -> PinFile | None:
    """Read a session's file, if it has one. Raises OSError or ValueError if that is damaged."""
    try:
        return PinFile.model_validate_json(_path(profile, session_id).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None


def write(profile: Profile, session_id: str, cutoffs: Cutoffs) -> None:
    """Note a session's cutoffs and its store. Raises OSError."""
    try:
        earlier = read(profile, session_id)
    except ValueError:
        earlier = None
    file = earlier or PinFile(session=session_id, store="", moves=[])
    file.store = profile.store_path
    if cutoffs != file.cutoffs():
        file.moves.append(Move(time=time.time(), cutoffs=list(cutoffs.values())))
    _folder(profile).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _folder(profile).mkdir(mode=0o700, exist_ok=True)
    draft = _folder(profile) / f"{uuid.uuid4().hex}.new"
    draft.write_text(file.model_dump_json(), "utf-8")
    os.replace(draft, _path(profile, session_id))


def exists(profile: Profile, session_id: str) -> bool:
    return os.path.exists(_path(profile, session_id))


def any_exists(profile: Profile) -> bool:
    return os.path.isdir(_folder(profile))


def latest(profile: Profile) -> PinFile | None:
    """Read the file of the session that last had a pinned turn. Raises OSError or ValueError."""
    newest = max(_folder(profile).glob("*.json"), key=os.path.getmtime, default=None)
    if not newest:
        return None
    return PinFile.model_validate_json(newest.read_bytes())


def _folder(profile: Profile) -> Path:
    return profile.data_folder / "pins"


def _path(profile: Profile, session_id: str) -> Path:
    # A client of Hermes's API server chooses its own session id, which may be no name for a file.
    return _folder(profile) / f"{digest(session_id)[:32]}.json"
