"""Runs one conversation on a Hermes agent that has our toolset or none, and does nothing on the side."""

import re
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

from ..base.text import clip, redact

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


def converse(
    session_id: str, model: str, message: str, *, has_tools: bool, should_stop: Callable[[int], bool]
) -> Outcome:
    """`should_stop` is asked before each request to the model, with that request's number."""
    reach = runtime(model)

    def before_request(number: int, *_: object) -> None:
        if should_stop(number):
            agent.interrupt()

    agent = import_module("run_agent").AIAgent(
        **reach,
        model=model,
        session_id=session_id,
        enabled_toolsets=["backsearch"] if has_tools else [],
        # At its own limit, Hermes would send one more request, past the seal.
        max_iterations=10**6,
        skip_memory=True,
        skip_context_files=True,
        quiet_mode=True,
        step_callback=before_request,
    )
    agent.compression_enabled, agent.suppress_status_output, agent.tool_delay = False, True, 0
    try:
        result = agent.run_conversation(message)
    finally:
        agent.close()
    error = clip(redact(str(result.get("error") or ""), str(reach["api_key"] or "")), 300)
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
