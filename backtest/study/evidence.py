"""Copies what a study's episodes saw between the store of a run and those of a folder. Raises StoreError."""

from ...archive.ledger.database import reading, writing
from ...archive.ledger.store import has_conversation
from ...pinning.records.export import export
from .plan import Plan


def prepare(plan: Plan) -> None:
    """Make the store, and copy what a replay needs or what a killed run left out."""
    path = plan.setup.profile.store_path
    with writing(path, create=plan.original is not None or plan.setup.profile.settings.cache != "replay"):
        pass
    if plan.original:
        followed = [task.replay_of for task in plan.remaining if task.replay_of]
        for source in plan.original.stores():
            _copy(source, path, followed)
    else:  # a run that was killed may have written a result and not yet its evidence
        target = plan.folder.store(plan.shard)
        ours = [each.result.session_id for each in plan.attempts if each.store == target]
        there = set(_recorded(target, ours))
        keep(plan, [session for session in ours if session not in there])


def keep(plan: Plan, sessions: list[str]) -> None:
    source, target = plan.setup.profile.store_path, plan.folder.store(plan.shard)
    if sessions and source != target:
        _copy(source, target, sessions)


def _copy(source: str, target: str, sessions: list[str]) -> None:
    if recorded := _recorded(source, sessions):
        export(source, target, recorded)


def _recorded(path: str, sessions: list[str]) -> list[str]:
    with reading(path) as db:
        return [session for session in sessions if db and has_conversation(db, session)]
