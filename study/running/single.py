"""One episode on its own, for a trainer or a harness."""

import asyncio
import contextvars
import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from copy import deepcopy
from dataclasses import dataclass
from datetime import date
from typing import Any

from ...agents import agent
from ...agents.provider import Choice, Model
from ...host import settings
from ..answers import answer_type
from ..answers.interface import AnswerType, Shape, VoidError
from ..answers.shapes import UnaskableError, custom_shape, shape_of
from ..files.cutoffs import read_cutoff
from ..files.outcomes import read_outcome
from ..question import labelled
from . import own
from .episode import DEFAULT_TIMEOUT_SECONDS, Episode, Played, Setup


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of run_episode."""

    model: str | None = None
    prompt: str | None = None
    closed_book: bool = False
    type: str | None = None
    options: Sequence[str] | None = None
    range: tuple[float, float] | None = None
    answer_model: Any = None
    tools: Sequence[Callable[..., Any]] | None = None
    provider: str | None = None
    temperature: float | None = None
    reasoning: str | None = None
    max_tokens: int | None = None
    timeout: float | None = None
    base_url: str | None = None
    api_key: str | None = None
    outcome: Any = None


def run(
    question: str, as_of: str | date, given: Options, on_start: Callable[[Episode], None] = lambda _: None
) -> dict[str, Any]:
    if not isinstance(question, str) or not question.strip():
        raise ValueError("question must be some text")
    _check(given)
    try:
        day = read_cutoff(as_of)
    except ValueError as error:
        raise ValueError(f"as_of {as_of!r} cannot be used: {error}") from None
    theirs = own.checked(given.answer_model, given.tools or ())
    kind = answer_type(_shape(given), theirs.answer)
    outcome = _outcome(given.outcome, kind)
    agent.preload()
    model = Model(Choice(**{name: getattr(given, name) for name in Choice._fields}))
    timeout = given.timeout or DEFAULT_TIMEOUT_SECONDS
    setup = Setup(settings.load(), model, given.prompt or None, given.closed_book, theirs, timeout)
    if fault := setup.profile.fault(needs_key=not given.closed_book):
        raise RuntimeError(fault)

    message = "\n\n".join(filter(None, [question, labelled(kind.shown())]))
    day = min(day, setup.profile.settings.as_of or day)
    episode = Episode(setup, message, day, kind, kind.instructions(setup.own_prompt))
    on_start(episode)
    with episode.ready():
        played = episode.play()
    return played.answer.model_dump(mode="json") | {
        "question": question,
        "tools": [{"type": "function", "function": schema} for schema in deepcopy(setup.schemas)],
        "reward": _reward(played, kind, outcome),
    }


async def run_async(question: str, as_of: str | date, given: Options) -> dict[str, Any]:
    """On a thread of its own, since asyncio's pool would let only a few episodes wait at once."""
    started: Future[Episode] = Future()
    result: Future[dict[str, Any]] = Future()

    def work() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(run(question, as_of, given, started.set_result))
            except Exception as error:
                result.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True).start()
    try:
        return await asyncio.wrap_future(result)
    except asyncio.CancelledError:
        started.add_done_callback(lambda episode: episode.result().cancel("the caller cancelled it"))
        raise


def _check(given: Options) -> None:
    for name, lowest in (("temperature", 0), ("max_tokens", 1), ("timeout", 0.001)):
        value, kinds = getattr(given, name), int if name == "max_tokens" else int | float
        if value is not None and not (isinstance(value, kinds) and lowest <= value < 10**9):
            raise ValueError(f"{name} must be a {'whole ' * (kinds is int)}number, {lowest} or more")
    if given.base_url is not None and not str(given.base_url).startswith(("http://", "https://")):
        raise ValueError("base_url must start with http:// or https://")
    if given.api_key and not given.base_url:
        raise ValueError("api_key is only for base_url")
    if given.provider and given.base_url:
        raise ValueError("give provider or base_url, and not both")


def _shape(given: Options) -> Shape:
    if not isinstance(given.options, list | tuple | None):
        raise ValueError("options must be a list")
    if given.range is not None and not (isinstance(given.range, list | tuple) and len(given.range) == 2):
        raise ValueError("range must be a lower and an upper bound")
    options: list[object] = [*(given.options or ())]
    if given.answer_model:
        return custom_shape(options)
    low, high = given.range or (None, None)
    try:
        return shape_of([given.type] if given.type else [], options, (low, high))
    except UnaskableError as why:
        raise ValueError(f"the question cannot be asked, because {why}") from None


def _outcome(value: object, kind: AnswerType) -> Any:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if kind.uninformed() is None:  # then its loss has no scale either
        raise ValueError(
            "there is no reward for an answer_model, or for a number without a range: omit outcome"
        )
    try:
        return read_outcome([*value] if isinstance(value, tuple | set) else value, kind.shape)
    except VoidError:
        return None


def _reward(played: Played, kind: AnswerType, outcome: Any) -> float | None:
    if outcome is None or not played.is_fair:
        return None
    forecast = played.answer.forecast
    return 0.0 if forecast is None else 1 - kind.scores(forecast, outcome)[kind.loss]
