"""A study's folder: what defines it, its results, and the evidence that they saw."""

import json
import os
import shlex
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from ...archive.base.lock import locked
from ...archive.base.text import encodable
from ...archive.host.hermes import our_command
from ...archive.ledger.database import reading
from ...archive.ledger.store import has_conversation
from ...pinning.models import Training
from ..episode.result import Result
from ..episode.secrets import Secrets
from ..options.values import Shard
from ..questions.errors import StudyError, listing
from . import amendments
from .definition import FORMAT_VERSION, Amendment, Definition, redact
from .upgrades import definition_in, result_in

Key = tuple[str, int]
"""An episode's question, by its id, and its rollout."""

LONG_TEXTS: dict[str, object] = {
    "messages": [],
    "reasoning": "",
    "answer": None,
    "columns": {},
    "question": "",
}
_DOUBTS_ABOUT_TRAINING = ("training_unknown", "training_ignored", "released_late")
_SHARDS_RESULTS = "results-*-of-*[0-9].jsonl"
_MAX_CHANGES_SHOWN = 5
_LOCK_WAIT_SECONDS = 600
"""All the shards of a large study may start at once, and each takes its turn at study.json."""


class Entry(NamedTuple):
    """A result without its long texts, and the place where they can be read."""

    result: Result
    path: Path
    offset: int

    @property
    def store(self) -> str:
        suffix = self.path.stem.removeprefix("results")
        return str(self.path.with_name(f"store{suffix}.sqlite").absolute())

    def whole(self) -> Result:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return Result.model_validate(result_in(json.loads(file.readline())))


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._definition = path / "study.json"

    def exists(self) -> bool:
        return self._definition.exists()

    def definition(self) -> Definition:
        """Read the study in today's form, whichever release wrote it. Nothing is written."""
        try:
            written = json.loads(self._definition.read_bytes())
            if written["format"] > FORMAT_VERSION:
                raise StudyError(f"{self.path} is from a newer version of the plugin; upgrade the plugin.")
            return definition_in(written, self._results_files())
        except OSError as error:
            raise StudyError(f"{self.path} is not a study: study.json: {error.strerror}.") from None
        except (ValueError, KeyError, TypeError):
            raise StudyError(f"{self._definition} is damaged, or is some other program's.") from None

    def join(self, wanted: Definition, secrets: Secrets, *, amends: bool) -> Amendment | None:
        """Make `wanted` what study.json would hold after a run. Raise StudyError if it is another study."""
        if not self.exists():
            if taken := self._results_files():
                raise StudyError(f"{taken[0]} is not part of a study. Give a new --out.")
            redact(wanted, None, secrets)
            return None
        held = self.definition()
        redact(held, None, secrets)
        redact(wanted, held, secrets)
        amendments.lend_what_is_known(held, wanted.questions)
        if differences := amendments.differences_in_words(held, wanted):
            raise self._refusal(held, f"{self.path} holds another study:", differences, "Undo the change")
        amendment = amendments.go_on_from(held, wanted)
        if amendment and not amends:
            raise self._refusal_to_amend(held, wanted)
        return amendment

    def define(self, wanted: Definition, secrets: Secrets, *, amends: bool) -> Amendment | None:
        with self._explaining_failure(), self._locked():
            amendment = self.join(wanted, secrets, amends=amends)
            draft = self.path / "study.json-new"
            draft.write_text(wanted.model_dump_json(indent=1), "utf-8")
            os.replace(draft, self._definition)
        return amendment

    def store(self, shard: Shard) -> str:
        return str((self.path / f"store{shard.suffix}.sqlite").absolute())

    def stores(self) -> list[str]:
        return [str(path.absolute()) for path in sorted(self.path.glob("store*.sqlite"))]

    def store_with(self, session: str | None) -> str:
        """Find the store that holds a session, or for None any that holds one. Raises StoreError too."""
        self.definition()  # which says so if this is no study
        for path in self.stores():
            with reading(path) as db:
                if db and (not session or has_conversation(db, session)):
                    return path
        raise StudyError(f"Nothing is recorded for {session or 'any session'} in {self.path}.")

    def attempts(self) -> list[Entry]:
        """Read every result, over all shards, in the order in which they ended."""
        found = [entry for path in self._results_files() for entry in _entries_in(path)]
        return sorted(found, key=lambda entry: entry.result.finished)

    def entries(self) -> dict[Key, Entry]:
        return current_entries(self.definition(), self.attempts())

    @contextmanager
    def writing(
        self, wanted: Definition, shard: Shard, secrets: Secrets | None = None, *, amends: bool = False
    ) -> Iterator[Callable[[Result], None]]:
        """Define the study, and give a function that adds a result. Only one run can have a shard."""
        with ExitStack() as stack:
            with self._explaining_failure():
                self.path.mkdir(parents=True, exist_ok=True)
                with self._locked():
                    self._claim(shard, stack)
                self.define(wanted, secrets or Secrets(), amends=amends)
                results = self.path / f"results{shard.suffix}.jsonl"
                with results.open("a+b") as mended:
                    _mend_last_line(mended)
                # With a buffer, a full disk would fail the write, and then the closing too.
                file = stack.enter_context(results.open("ab", buffering=0))
                self._share_store(Path(self.store(shard)))
            yield partial(_append, file)

    def _locked(self) -> AbstractContextManager[object]:
        return locked(f"{self._definition}-lock", _LOCK_WAIT_SECONDS)

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StudyError(f"{self.path} cannot be written: {error}.") from None

    def _refusal_to_amend(self, held: Definition, wanted: Definition) -> StudyError:
        values = wanted.amendments[-1].values_in_words()
        if changes := [change.words for change in amendments.question_changes(held, wanted)]:
            head = f"The questions now read differently from those in {self.path}:"
            return self._refusal(held, head, changes + values, "Give --amend to take the changes")
        head = f"Some outcomes or crowds differ from those in {self.path}:"
        return self._refusal(held, head, values, "Give --amend to change them on the record, at no cost")

    def _refusal(self, held: Definition, head: str, changes: list[str], cure: str) -> StudyError:
        path = shlex.quote(str(self.path))
        source = path
        if original := held.settings.get("replays"):
            source = f"--replay {shlex.quote(original)}"
        return StudyError(
            f"{listing(head, changes, _MAX_CHANGES_SHOWN)}\n{cure}, or give a new --out.\n"
            f"To go on with the study as it is: {our_command()} run {source} --out {path}"
        )

    def _share_store(self, store: Path) -> None:
        """Let all who can read the study read its store, which would be made for its owner alone."""
        if not store.exists():
            store.touch()
        with suppress(PermissionError):  # it is a colleague's
            shutil.copymode(self._definition, store)

    def _claim(self, shard: Shard, stack: ExitStack) -> None:
        try:
            # Shards of another count overlap with ours.
            for other in self.path.glob("results*.jsonl-lock"):
                if not other.name.endswith(f"-of-{shard.of}.jsonl-lock"):
                    with locked(str(other), 0):
                        pass
            stack.enter_context(locked(str(self.path / f"results{shard.suffix}.jsonl-lock"), 0))
        except TimeoutError:
            raise StudyError(
                f"Another run is writing these results in {self.path}. Wait for it to end."
            ) from None

    def _results_files(self) -> list[Path]:
        return sorted([*self.path.glob("results.jsonl"), *self.path.glob(_SHARDS_RESULTS)])


def current_entries(definition: Definition, attempts: Iterable[Entry]) -> dict[Key, Entry]:
    """Return for each episode the first attempt that counts, or else the latest.

    An attempt is passed over if its question was amended since, if an earlier day of its chain was redone,
    or if model_cutoff has since been set to a day after its cutoff.
    """
    tried = defaultdict(list)
    for entry in attempts:
        tried[entry.result.id, entry.result.revision, entry.result.rollout].append(entry)
    training = Training(definition.model_cutoff)
    is_training_known = training.doubt(definition.model) is None
    found: dict[Key, Entry] = {}
    chains: dict[tuple[str, int], list[tuple[date, str]]] = defaultdict(list)
    for question in sorted(definition.questions, key=lambda each: each.as_of):
        if training.is_past(question.as_of):
            continue
        for rollout in range(definition.rollouts):
            chain = chains[question.chain or question.id, rollout]
            since = max((finished for day, finished in chain if day < question.as_of), default="")
            current = [
                each
                for each in tried[question.id, question.revision, rollout]
                if each.result.finished >= since
            ]
            if not current:
                continue
            entry = next((each for each in current if each.result.counts), current[-1])
            found[question.id, rollout] = entry
            if entry.result.counts:
                chain.append((question.as_of, entry.result.finished))
            if is_training_known:  # these warnings ask for model_cutoff, which has been given since
                for code in _DOUBTS_ABOUT_TRAINING:
                    entry.result.drop_warning(code)
    return found


def _append(file: BinaryIO, result: Result) -> None:
    try:
        fields = result.model_dump(mode="json")
    except (ValueError, RecursionError):
        fields = {name: _storable(name, value) for name, value in result}
    line = json.dumps({"id": result.id, "rollout": result.rollout, **fields}).encode() + b"\n"
    while line:
        line = line[file.write(line) :]


def _storable(name: str, value: Any) -> Any:
    """Return as much of a result's field as JSON can hold, since the episode has been paid for."""
    try:
        return json.loads(encodable(json.dumps(value, ensure_ascii=False, default=str)))
    except (ValueError, TypeError, RecursionError):
        return LONG_TEXTS.get(name)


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
    """End the last line if only its line break is missing, and cut it off if a kill has torn it."""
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
