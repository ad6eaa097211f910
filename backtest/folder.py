"""A study's folder: what defines it, its results, and the evidence that they saw."""

import json
import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import date
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ..archive.base.lock import locked
from ..archive.ledger.database import reading
from ..archive.ledger.store import has_conversation
from .definition import FORMAT_VERSION, Definition
from .errors import StudyError, listing
from .result import Result
from .upgrades import definition_in, result_in

Key = tuple[str, int]
"""A question's id, and a rollout."""

LONG_TEXTS: dict[str, object] = {
    "messages": [],
    "reasoning": "",
    "answer": None,
    "columns": {},
    "question": "",
}


class Entry(NamedTuple):
    """A result without its long texts, and where to find them."""

    result: Result
    path: Path
    offset: int

    @property
    def store(self) -> str:
        """That of the shard which ran it."""
        return str(self.path.with_name(f"store{self.path.stem.removeprefix('results')}.sqlite").absolute())

    def whole(self) -> Result:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return Result.model_validate(result_in(json.loads(file.readline())))


class Shard(NamedTuple):
    number: int = 0
    of: int = 1

    @property
    def suffix(self) -> str:
        return f"-{self.number}-of-{self.of}" if self.of > 1 else ""


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._definition = path / "study.json"

    def exists(self) -> bool:
        return self._definition.exists()

    def definition(self) -> Definition:
        try:
            written = json.loads(self._definition.read_bytes())
            if written["format"] > FORMAT_VERSION:
                raise StudyError(f"{self.path} is from a newer version of the plugin; upgrade the plugin.")
            return definition_in(written)
        except OSError as error:
            raise StudyError(f"{self.path} is not a study: study.json: {error.strerror}.") from None
        except (ValueError, KeyError, TypeError):
            raise StudyError(f"{self._definition} is damaged, or is some other program's.") from None

    def join(self, wanted: Definition, *, amends: bool) -> None:
        """Has `wanted` go on from the study that is here, if any. Raises if that is another one."""
        if not self.exists():
            if taken := self._results_files():
                raise StudyError(f"{taken[0]} is not part of a study. Give a new --out.")
            return
        held = self.definition()
        if found := held.differences(wanted):
            head = f"{self.path} holds another study. Undo the change, or give a new --out:"
            raise StudyError(listing(head, found, 5))
        if not amends and (changes := held.changes(wanted)):
            head = f"{self.path} has other questions. Undo the change, give a new --out, or give --amend:"
            raise StudyError(listing(head, [each.words for each in changes], 5))
        wanted.go_on_from(held)

    def store(self, shard: Shard) -> str:
        return str((self.path / f"store{shard.suffix}.sqlite").absolute())

    def stores(self) -> list[str]:
        return [str(path.absolute()) for path in sorted(self.path.glob("store*.sqlite"))]

    def store_with(self, session: str | None) -> str:
        """The store that holds a session, or with None any that holds one. Raises StoreError too."""
        self.definition()
        for path in self.stores():
            with reading(path) as db:
                if db and (not session or has_conversation(db, session)):
                    return path
        raise StudyError(f"Nothing is recorded for {session or 'any session'} in {self.path}.")

    def attempts(self) -> list[Entry]:
        """Every result, over all shards, in the order in which they ended."""
        found = [entry for path in self._results_files() for entry in _entries_in(path)]
        return sorted(found, key=lambda entry: entry.result.finished)

    def entries(self) -> dict[Key, Entry]:
        return standing(self.definition(), self.attempts())

    @contextmanager
    def writing(
        self, wanted: Definition, shard: Shard, *, amends: bool = False
    ) -> Iterator[Callable[[Result], None]]:
        """Define the study, and give a function that adds a result. Refused if another run has the shard."""
        with ExitStack() as held:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                with locked(f"{self._definition}-lock", 60):
                    self._claim(shard, held)
                    self.join(wanted, amends=amends)
                    self._define(wanted)
                results = self.path / f"results{shard.suffix}.jsonl"
                with results.open("a+b") as mended:
                    _mend_last_line(mended)
                # With a buffer, a full disk would fail the write, and then the closing too.
                file = held.enter_context(results.open("ab", buffering=0))
                self._share_store(Path(self.store(shard)))
            except OSError as error:
                raise StudyError(f"{self.path} cannot be written: {error}.") from None
            yield partial(_append, file)

    def _share_store(self, store: Path) -> None:
        """A store is made for its owner alone, but this one is for all who can read the study."""
        if not store.exists():
            store.touch()
        with suppress(PermissionError):  # it is a colleague's
            shutil.copymode(self._definition, store)

    def _claim(self, shard: Shard, held: ExitStack) -> None:
        try:
            # Shards of another count overlap with ours.
            for other in self.path.glob("results*.jsonl-lock"):
                if not other.name.endswith(f"-of-{shard.of}.jsonl-lock"):
                    with locked(str(other), 0):
                        pass
            held.enter_context(locked(str(self.path / f"results{shard.suffix}.jsonl-lock"), 0))
        except TimeoutError:
            raise StudyError(
                f"Another run is writing these results in {self.path}. Wait for it to end."
            ) from None

    def _define(self, wanted: Definition) -> None:
        draft = self.path / "study.json-new"
        draft.write_text(wanted.model_dump_json(indent=1), "utf-8")
        os.replace(draft, self._definition)

    def _results_files(self) -> list[Path]:
        return sorted([*self.path.glob("results.jsonl"), *self.path.glob("results-*-of-*[0-9].jsonl")])


def standing(definition: Definition, attempts: Iterable[Entry]) -> dict[Key, Entry]:
    """For each id and rollout, the first attempt that counts, or else the latest.

    An attempt is passed over if its question was amended since, or an earlier day of its chain was redone.
    """
    tried = defaultdict(list)
    for entry in attempts:
        tried[entry.result.id, entry.result.revision, entry.result.rollout].append(entry)
    found: dict[Key, Entry] = {}
    chains: dict[tuple[str, int], list[tuple[date, str]]] = defaultdict(list)
    for question in sorted(definition.questions, key=lambda each: each.as_of):
        for rollout in range(definition.rollouts):
            earlier = chains[question.chain, rollout] if question.chain else []
            since = max((finished for day, finished in earlier if day < question.as_of), default="")
            if own := [
                e for e in tried[question.id, question.revision, rollout] if e.result.finished >= since
            ]:
                entry = found[question.id, rollout] = next((e for e in own if e.result.counts), own[-1])
                earlier += [(question.as_of, entry.result.finished)] * entry.result.counts
    return found


def _append(file: BinaryIO, result: Result) -> None:
    fields = result.model_dump(mode="json")
    line = json.dumps({"id": result.id, "rollout": result.rollout, **fields}).encode() + b"\n"
    while line:
        line = line[file.write(line) :]


def _entries_in(path: Path) -> Iterator[Entry]:
    offset = 0
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                if line.strip():
                    yield Entry(Result.model_validate(result_in(json.loads(line)) | LONG_TEXTS), path, offset)
            except (ValueError, TypeError, LookupError):
                if line.endswith(b"\n"):  # otherwise it was torn by a kill, or is being written
                    raise StudyError(
                        f"{path} line {number} is damaged. Delete that line to run it again."
                    ) from None
            offset += len(line)


def _mend_last_line(file: BinaryIO) -> None:
    file.seek(0)
    last = b"\n"
    for last in file:  # noqa: B007
        pass
    if not last.endswith(b"\n"):
        try:
            json.loads(last)
            file.write(b"\n")
        except ValueError:
            file.truncate(file.tell() - len(last))
