"""The owner of a session's cutoff, which keeps it in a small file in the profile's own folder.

The file is apart from the store because the store is a setting, which can be lost along with the cutoff.
"""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel

from ..base.lock import locked
from ..host.settings import UNREADABLE_PIN, Profile
from .database import BUSY_SECONDS
from .rows import Origin
from .store import digest

USE_A_MARK = "Start a message with the mark [pin YYYY-MM-DD]."
_INHERITED = (
    "This Hermes runs every chat in one process, so BACKSEARCH_AS_OF may have come from another chat's "
    "shell, and is not used."
)
_LOST = "This conversation may have had a cutoff, which could not be carried over."


class Cutoff(NamedTuple):
    day: date
    origin: Origin
    fault: str = ""  # why the tools are locked and how to unlock them, if the day is UNREADABLE_PIN


class Move(BaseModel):
    time: float  # in seconds since 1970, as Hermes gives the start of a session
    cutoffs: list[Cutoff]
    after: list[str] | None = None  # for a mark, a digest of each message of the user's before it
    undos: int = 0  # how many times Hermes had seen /undo in the session by then
    is_summarised: bool = False  # a compression has put the mark's message out of the reach of /undo


class PinFile(BaseModel):
    """These names are a stored format. Format 1 lacks `format`, and has only a move's first two."""

    format: Literal[1, 2] = 1
    session: str
    store: str
    moves: list[Move]


@dataclass
class Pin:
    """Moves are only ever added, and the latest holds, so no process can overwrite another's."""

    moves: list[Move] = field(default_factory=list)
    made_here: list[Move] = field(default_factory=list)
    from_code: date | None = None
    is_recalled: bool = False
    is_lost: bool = False
    has_missed_a_mark: bool = False  # in the turn that is under way

    def in_force(self, profile: Profile | None) -> Cutoff | None:
        """Return the earliest cutoff, or one that locks the tools if any is in doubt."""
        if profile and profile.settings.as_of == UNREADABLE_PIN:
            return Cutoff(UNREADABLE_PIN, "setting", profile.fault() or "")
        if self.is_lost:
            return locking(_LOST)
        cutoffs = self._with_given(_last(self.moves).cutoffs, profile)
        has_its_own = any(each.origin in ("mark", "pin()") for each in cutoffs)
        if profile and profile.has_inherited_pin and not has_its_own:
            return locking(_INHERITED, "inherited")
        return min(cutoffs, default=None)

    def has_had(self, day: date) -> bool:
        return any(each.day == day and not each.fault for move in self.moves for each in move.cutoffs)

    def standing(self, is_undone: Callable[[Move], bool]) -> Move | None:
        """Return the move that the next turn goes on from. Without a pin, a bad mark lasts one turn."""
        moves = [move for move in self.moves if not is_undone(move)]
        bad_marks = [move for move in moves if move.cutoffs and all(each.fault for each in move.cutoffs)]
        if _last([move for move in moves if move not in bad_marks]).cutoffs:
            return moves[-1]
        return None

    def go_on_from(self, move: Move | None, profile: Profile) -> None:
        """Make these the cutoffs, together with any that pin() or a setting gives now."""
        last = _last(self.moves)
        move = move or Move(time=0, cutoffs=[])
        move = move.model_copy(update={"time": last.time, "cutoffs": self._with_given(move.cutoffs, profile)})
        if move.model_dump() != last.model_dump():
            move.time = max(time.time(), last.time + 0.001)  # a clock can go back
            self.made_here.append(move)
            self.add([move])

    def add(self, moves: Iterable[Move]) -> None:
        by_time = {move.time: move for move in (*moves, *self.moves)}
        self.moves = [by_time[when] for when in sorted(by_time)]

    def load(self, profile: Profile, *session_ids: str) -> None:
        """Take in what other processes have done. Raises OSError, or ValueError for a damaged file."""
        for session_id in session_ids:
            if file := read(profile, session_id):
                self.add(file.moves)

    def save(self, profile: Profile, first_id: str, session_id: str) -> None:
        """Write the moves under the id that the session has now. Raises OSError."""
        path = _path(profile, session_id)
        path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with locked(f"{path}-lock", BUSY_SECONDS):
            with suppress(ValueError):  # a damaged file is replaced
                self.load(profile, session_id, first_id)
            file = PinFile(format=2, session=session_id, store=profile.store_path, moves=self.moves)
            text = file.model_dump_json().encode()
            if not path.exists() or path.read_bytes() != text:
                path.with_suffix(".new").write_bytes(text)
                path.with_suffix(".new").replace(path)

    def _with_given(self, kept: list[Cutoff], profile: Profile | None) -> list[Cutoff]:
        """What was kept stands until the user gives something new. Only a mark ever replaces a mark."""
        given = []
        if self.from_code:
            given.append(Cutoff(self.from_code, "pin()"))
        if profile and profile.settings.as_of and profile.settings.as_of != UNREADABLE_PIN:
            given.append(Cutoff(profile.settings.as_of, "setting"))
        if all(each in kept for each in given):
            return kept
        return given + [each for each in kept if each.origin == "mark"]


def locking(why: str, origin: Origin = "mark") -> Cutoff:
    return Cutoff(UNREADABLE_PIN, origin, f"{why} {USE_A_MARK}")


def read(profile: Profile, session_id: str) -> PinFile | None:
    """Read a session's file, if it has one. Raises OSError or ValueError if that is damaged."""
    try:
        return PinFile.model_validate_json(_path(profile, session_id).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None


def folder(profile: Profile) -> Path:
    return profile.data_folder / "pins"


def lost_turn_flag(profile: Profile, conversation: str) -> Path:
    """Name the file that stands for a turn that the store lost. Being empty, it fits on a full disk."""
    return _path(profile, conversation).with_suffix(".lost")


def _path(profile: Profile, session_id: str) -> Path:
    # A client of Hermes's API server chooses its own session id, which may be no name for a file.
    return folder(profile) / f"{digest(session_id)[:32]}.json"


def _last(moves: list[Move]) -> Move:
    if moves:
        return moves[-1]
    return Move(time=0, cutoffs=[])
