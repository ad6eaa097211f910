"""A study's folder: what defines it, its results, and the evidence that they saw."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from pydantic import BaseModel, ValidationError

from ..base.lock import locked
from ..base.text import clip
from .episode import Answer
from .questions import Question
from .tables import StudyError

FORMAT_VERSION = 1

Key = tuple[str, int]
"""A question's id, and a rollout."""


class Definition(BaseModel):
    """study.json. The questions and the rollouts may grow; nothing else may change."""

    format: int = FORMAT_VERSION
    model: str
    provider: str
    prompt: str
    closed_book: bool
    service: str
    settings: dict[str, Any]
    rollouts: int
    questions: list[Question]

    def differences(self, wanted: "Definition") -> list[str]:
        ours, theirs = (
            each.model_dump(exclude={"rollouts", "questions", "settings"}) | each.settings
            for each in (self, wanted)
        )
        found = [
            _difference(name, ours[name], theirs.get(name)) for name in ours if ours[name] != theirs.get(name)
        ]
        now = {question.id: question for question in wanted.questions}
        for old in self.questions:
            if not (new := now.get(old.id)):
                found.append(f"question {old.id} ({clip(old.question, 60)}) is changed or gone")
            elif new.as_of != old.as_of:
                found.append(_difference(f"the cutoff of {old.id}", str(old.as_of), str(new.as_of)))
            elif new.message != old.message:
                found.append(_difference(f"question {old.id}", old.message, new.message))
        return found


class Result(Answer):
    """A line of results.jsonl."""

    id: str
    rollout: int
    columns: dict[str, Any]
    finished: str


class Entry(NamedTuple):
    """A result without its long texts, and where to find them."""

    result: Result
    path: Path
    offset: int

    def whole(self) -> Result:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return Result.model_validate(json.loads(file.readline()))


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
            return Definition.model_validate(written)
        except OSError as error:
            raise StudyError(f"{self.path} is not a study: study.json: {error.strerror}.") from None
        except (ValueError, KeyError, TypeError):
            raise StudyError(f"{self._definition} is damaged, or is some other program's.") from None

    def check(self, wanted: Definition) -> None:
        """Raises unless the folder is new, or holds this same study."""
        if self.exists():
            if found := self.definition().differences(wanted):
                more = [f"and {len(found) - 5} more"] if len(found) > 5 else []
                head = f"{self.path} holds another study. Undo the change, or give a new --out:"
                raise StudyError("\n  ".join([head, *found[:5], *more]))
        elif taken := self._results_files():
            raise StudyError(f"{taken[0]} is not part of a study. Give a new --out.")

    def store(self, shard: Shard) -> str:
        return str((self.path / f"store{shard.suffix}.sqlite").absolute())

    def stores(self) -> list[str]:
        return [str(path.absolute()) for path in sorted(self.path.glob("store*.sqlite"))]

    def entries(self) -> dict[Key, Entry]:
        """The last result for each id and rollout, over all shards."""
        latest: dict[Key, Entry] = {}
        for path in self._results_files():
            for entry in _entries_in(path):
                key = entry.result.id, entry.result.rollout
                other = latest.get(key)
                if not other or other.path == path or other.result.finished <= entry.result.finished:
                    latest[key] = entry
        return latest

    @contextmanager
    def writing(self, wanted: Definition, shard: Shard) -> Iterator[BinaryIO]:
        """Define the study, and hold a shard's results for appending. Refused if another run has them."""
        with ExitStack() as held:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                with locked(f"{self._definition}-lock", 60):
                    self._claim(shard, held)
                    self.check(wanted)
                    self._define(wanted)
                file = held.enter_context((self.path / f"results{shard.suffix}.jsonl").open("a+b"))
                _mend_last_line(file)
            except OSError as error:
                raise StudyError(f"{self.path} cannot be written: {error}.") from None
            yield file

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
        rollouts = max(wanted.rollouts, self.definition().rollouts if self.exists() else 0)
        draft = self.path / "study.json-new"
        draft.write_text(wanted.model_copy(update={"rollouts": rollouts}).model_dump_json(indent=1), "utf-8")
        os.replace(draft, self._definition)

    def _results_files(self) -> list[Path]:
        return sorted([*self.path.glob("results.jsonl"), *self.path.glob("results-*-of-*[0-9].jsonl")])


def append(file: BinaryIO, result: Result) -> None:
    fields = result.model_dump(mode="json")
    file.write(json.dumps({"id": result.id, "rollout": result.rollout, **fields}).encode() + b"\n")
    file.flush()


def _entries_in(path: Path) -> Iterator[Entry]:
    offset = 0
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                if line.strip():
                    short: dict[str, Any] = {
                        "messages": [],
                        "reasoning": "",
                        "answer": None,
                        "columns": {},
                        "question": "",
                    }
                    yield Entry(Result.model_validate(json.loads(line) | short), path, offset)
            except (ValueError, TypeError, ValidationError):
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


def _difference(name: str, old: object, new: object) -> str:
    if isinstance(old, str) and isinstance(new, str) and max(len(old), len(new)) > 60:
        start = max(0, next((n for n, char in enumerate(old) if new[n : n + 1] != char), len(old)) - 20)
        old, new = (clip(text[start:], 60) for text in (old, new))
    return f"{name} was {old!r} and is {new!r}"
