"""Runs one conversation on a Hermes agent that has our toolset or none, and does nothing on the side."""

import gc
import os
import re
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from ..base.text import clip, redact

_RUNTIME_SECONDS = 60
_RUNTIME = ("provider", "base_url", "api_key", "api_mode", "credential_pool")
_ACCOUNT_REASONS = ("auth", "auth_permanent", "billing")
# Hermes 0.19.0 gives only the provider's words.
_ACCOUNT_WORDS = re.compile(r"\b(?:HTTP|code:?) 40[123]\b|insufficient.quota|credit balance|billing", re.I)
_MODERATION = re.compile(r"moderation|flagged|content.policy", re.IGNORECASE)


class UnreachableError(RuntimeError):
    pass


class Outcome(NamedTuple):
    answer: str | None
    reasoning: str
    input_tokens: int
    output_tokens: int
    error: str
    is_account_refused: bool


def runtime(model: str) -> dict[str, Any]:
    """How Hermes reaches the model."""
    try:
        found = import_module("hermes_cli.runtime_provider").resolve_runtime_provider(target_model=model)
    except Exception as error:
        raise UnreachableError(f"Hermes cannot reach the model: {error}") from error
    if found.get("api_mode") == "codex_app_server" or found.get("provider") == "moa":
        raise UnreachableError(
            "This provider asks its models past the seal. Choose another with `hermes model`."
        )
    return {name: found.get(name) for name in _RUNTIME}


class Model:
    """A model and the way to it. That is slow to find, but may hold a token that expires."""

    def __init__(self, name: str) -> None:
        # Left to build their reply types on first use, the SDKs race on threads, and a paid reply is lost.
        os.environ.setdefault("DEFER_PYDANTIC_BUILD", "false")
        self.name = name
        self._runtime, self._found_at = runtime(name), time.monotonic()

    def reach(self) -> dict[str, Any]:
        if time.monotonic() - self._found_at > _RUNTIME_SECONDS:
            self._runtime, self._found_at = runtime(self.name), time.monotonic()
        return self._runtime


def preload() -> None:
    """Readies a process that runs many episodes and no chats."""
    import_module("run_agent")
    # Hermes collects garbage as its agents close. This keeps all of its own code out of that search.
    gc.freeze()
    _share_certificates()


@cache
def _share_certificates() -> None:
    """Hermes 0.19.0 loads the same file of certificates for each client, and makes several an episode."""
    create = ssl.create_default_context
    create_once, one_thread = cache(create), threading.Lock()

    def shared(*args: Any, **options: Any) -> ssl.SSLContext:
        if args or options.keys() != {"cafile"}:  # not how Hermes and httpx ask
            return create(*args, **options)
        with one_thread:
            return create_once(**options)

    ssl.create_default_context = shared


@contextmanager
def prepared(
    session_id: str, model: Model, schemas: list[dict[str, Any]], should_stop: Callable[[int], bool]
) -> Iterator[Callable[[str], Outcome]]:
    """A function that asks a new agent. `should_stop` gets the number of each request beforehand."""
    reach = model.reach()

    def before_request(number: int, *_: object) -> None:
        if should_stop(number):
            agent.interrupt()

    agent = import_module("run_agent").AIAgent(
        **reach,
        model=model.name,
        session_id=session_id,
        enabled_toolsets=["backsearch"] if schemas else [],
        # At its own limit, Hermes would send one more request, past the seal.
        max_iterations=10**6,
        skip_memory=True,
        skip_context_files=True,
        quiet_mode=True,
        step_callback=before_request,
    )
    agent.compression_enabled, agent.suppress_status_output, agent.tool_delay = False, True, 0
    # Hermes would hide them behind its bridge, which is slow, or drop them from a replay that has no key.
    agent.tools = [{"type": "function", "function": deepcopy(schema)} for schema in schemas]
    agent.valid_tool_names = {schema["name"] for schema in schemas}
    try:
        yield lambda message: _outcome(agent, agent.run_conversation(message), str(reach["api_key"] or ""))
    finally:
        agent.close()


def _outcome(agent: Any, result: dict[str, Any], key: str) -> Outcome:
    error = clip(redact(str(result.get("error") or ""), key), 300)
    is_refused = result.get("failure_reason") in _ACCOUNT_REASONS or _ACCOUNT_WORDS.search(error)
    has_answer = result.get("completed") and not result.get("interrupted")
    thoughts = (each.get("reasoning") for each in result.get("messages") or ())
    return Outcome(
        answer=result.get("final_response") if has_answer else None,
        reasoning="\n\n".join(each for each in thoughts if isinstance(each, str) and each),
        input_tokens=agent.session_prompt_tokens,
        output_tokens=agent.session_completion_tokens,
        error=error,
        is_account_refused=bool(is_refused and not _MODERATION.search(error)),
    )
