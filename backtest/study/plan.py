"""A plan says which episodes a run has, and which of them are left to run. `planning.py` makes it."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from ..episode.state import Setup
from ..models.interface import Driver
from ..questions.question import Question
from ..questions.questions import Questions
from .definition import Amendment, Definition
from .folder import Entry, Folder, Key, Shard, standing


class Task(NamedTuple):
    question: Question
    rollout: int
    replay_of: str | None

    @property
    def key(self) -> Key:
        return self.question.id, self.rollout


@dataclass
class Plan:
    folder: Folder
    shard: Shard
    definition: Definition
    held: Definition | None
    """This is the study as its folder had it before this run."""
    setup: Setup
    driver: Driver
    file: Questions
    original: Folder | None
    """This is the study that is replayed."""
    instructions: dict[str, str]
    """The model gets these instructions, by type. Those of the definition may have a credential hidden."""
    messages: dict[str, str]
    """The model gets these questions, by id, for the same reason."""
    notes: list[str] = field(default_factory=list)
    chains: list[list[Task]] = field(default_factory=list)
    """These episodes can come out clean, whether done or not. Without --carry, each is a chain of one."""
    skipped: Counter[str] = field(default_factory=Counter)
    entries: dict[Key, Entry] = field(default_factory=dict)

    @property
    def amendment(self) -> Amendment | None:
        """Return the amendment that this run makes, if it makes one."""
        if self.held and len(self.definition.amendments) > len(self.held.amendments):
            return self.definition.amendments[-1]
        return None

    @property
    def only_amends_outcomes(self) -> bool:
        """Tell whether the run changes outcomes and nothing else, in which case it pays for nothing."""
        amendment, held, study = self.amendment, self.held, self.definition
        if not amendment or not held or amendment.redone or amendment.dropped:
            return False
        return len(study.questions) == len(held.questions) and study.rollouts == held.rollouts

    @property
    def tasks(self) -> list[Task]:
        return [task for chain in self.chains for task in chain]

    @property
    def done(self) -> dict[Key, Entry]:
        return {key: entry for key, entry in self.entries.items() if entry.result.counts}

    @property
    def remaining(self) -> list[Task]:
        """Return the tasks that are not done, and the later days of their chains, which depend on them."""
        done, found = self.done, []
        for chain in self.chains:
            first_gap = min((task.question.as_of for task in chain if task.key not in done), default=date.max)
            found += [task for task in chain if task.key not in done or task.question.as_of > first_gap]
        return found

    def read_results(self) -> None:
        self.entries = standing(self.definition, self.folder.attempts())

    def share_out(self, questions: list[Question], rollouts: int, skipped_days: dict[date, str]) -> None:
        """Take this shard's part of the questions."""
        recorded = self.original.entries() if self.original else {}
        chains: dict[tuple[str, int], list[Task]] = defaultdict(list)
        for question in questions:
            name = question.chain or question.id
            for rollout in range(rollouts):
                if self._shard_of(name, rollout) != self.shard.number:
                    continue
                entry = recorded.get((question.id, rollout))
                if question.as_of in skipped_days:
                    self.skipped[skipped_days[question.as_of]] += 1
                elif entry:
                    chains[name, rollout].append(Task(question, rollout, entry.result.session_id))
                elif self.original:
                    self.skipped["the replayed study has no such episode"] += 1
                else:
                    chains[name, rollout].append(Task(question, rollout, None))
        self.chains = list(chains.values())

    def _shard_of(self, name: str, rollout: int) -> int:
        """Return the shard of a chain, or of a question outside any. The order of the file plays no part."""
        kept = self.definition.kept_shards.get(name, [])
        if rollout < len(kept):
            return kept[rollout] % self.shard.of
        return int.from_bytes(hashlib.sha256(name.encode()).digest(), "big") % self.shard.of
