"""Watches an episode's requests to the model, to know what the model itself wrote and how each one ended."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ...agents.agent import MAX_ATTEMPTS, Agent
from ...agents.provider import Model
from ...base.text import clip, encodable, redact
from ...seal import replies, shapes
from ...seal.shapes import Request
from ..result import Cost

# Hermes either gives up on these at once, or mends their cause and tries again without a pause.
_LEFT_TO_HERMES = (400, 401, 402, 413)


class Reply(NamedTuple):
    text: str
    finish: replies.Finish | None
    has_calls: bool


class Failure(NamedTuple):
    words: str
    status: int | None = None


class _RateLimitError(Exception):
    """Stands for any 429. Hermes would take one that mentions billing for an empty balance, and not wait."""

    status_code = 429

    def __init__(self, response: object) -> None:
        super().__init__("Rate limit exceeded.")
        self.response = response


class Exchanges:
    def __init__(self, model: Model, on_failure: Callable[[Failure, bool], None]) -> None:
        """`on_failure` is also told whether it is time to give up."""
        self.agent: Agent | None = None
        self.cost = Cost()
        self.failure: Failure | None = None
        """Of the latest request."""
        self.is_waiting = False
        self.had_repeated_ids = False
        self._model, self._on_failure = model, on_failure
        self._replies: list[Reply] = []
        self._failures: list[Failure] = []
        self._call_ids: set[str] = set()
        self._request: Request | None = None
        self._replies_in_request = self._replies_taken = 0

    @property
    def has_replied(self) -> bool:
        return bool(self._replies)

    def ask(self, request: Request, send: Callable[[Request], Any]) -> Any:
        self._request, self._replies_in_request, self.is_waiting = request, len(self._replies), True
        if (temperature := self._model.settings.temperature) is not None:
            shapes.set_temperature(request, temperature)
        try:
            reply = send(request)
        except Exception as wrapped:
            error = getattr(wrapped, "original", wrapped)  # Hermes wraps what passes through middleware
            if not isinstance(error, InterruptedError):
                self._fail(self._as_failure(error))
                if _status(error) == 429:
                    raise _RateLimitError(getattr(error, "response", None)) from None
            raise
        finally:
            self.is_waiting = False
        self._note(reply)
        return reply

    def take_answer(self) -> tuple[str, Reply | None]:
        """All that the model said in its last reply of this turn, and that reply's last part.

        Hermes has the model continue a reply that was cut. Where the parts meet cannot be told for certain.
        """
        parts, self._replies_taken = self._replies[self._replies_taken :], len(self._replies)
        if not parts or parts[-1].has_calls:
            return "", None
        start = len(parts) - 1
        while start and not parts[start - 1].has_calls and parts[start - 1].finish != "finished":
            start -= 1
        return replies.spoken("\n".join(part.text for part in parts[start:])), parts[-1]

    def transcript(self) -> list[dict[str, Any]]:
        """As the model saw it, with its last reply."""
        messages = shapes.as_chat(self._request) if self._request else []
        for message in messages:
            start = (message["content"] or "").strip()[:20]
            if message["role"] == "assistant" and not any(start in reply.text for reply in self._replies):
                message["content"] = ""  # Hermes wrote it, in the model's name
        for reply in self._replies[self._replies_in_request :]:
            if said := not reply.has_calls and replies.spoken(reply.text):
                messages.append({"role": "assistant", "content": said})
        return messages

    def _note(self, reply: Any) -> None:
        read, written = replies.tokens(reply)
        self.cost.add(Cost(input_tokens=read, output_tokens=written))
        has_calls, reason = bool(replies.calls_of(reply)), replies.finish_reason(reply)
        if self.agent and self.agent.stream_lacked_finish_reason() and not has_calls:
            reason = None
        finish = replies.finish_of(reason)
        self._replies.append(Reply(encodable(replies.text_of(reply)), finish, has_calls))
        self._keep_ids_apart(reply)
        if finish:
            self.failure, self._failures = None, []
        else:
            how = f"the finish_reason {clip(reason, 60)}" if reason else "no finish_reason"
            self._fail(Failure(f"its reply ended with {how}"))

    def _keep_ids_apart(self, reply: Any) -> None:
        """Hermes 0.19.0 would hide from the model any call, and its result, whose id has been used before."""
        for choice in shapes.list_in(reply, "choices"):
            for call in shapes.list_in(shapes.field_of(choice, "message"), "tool_calls"):
                if call.id and call.id in self._call_ids:
                    self.had_repeated_ids = True
                    call.id = f"again{len(self._call_ids):04}"
                self._call_ids.add(call.id)

    def _fail(self, failure: Failure) -> None:
        self.failure = failure
        self._failures.append(failure)
        hard = sum(each.status not in (429, *_LEFT_TO_HERMES) for each in self._failures)
        usual = self.agent.usual_attempts if self.agent else 1
        self._on_failure(failure, hard >= usual or len(self._failures) >= max(usual, MAX_ATTEMPTS))

    def _as_failure(self, error: BaseException) -> Failure:
        body = getattr(error, "body", None)
        body = body.get("error", body) if isinstance(body, dict) else None
        said = body.get("message") if isinstance(body, dict) else None
        text = redact(str(said or error) or type(error).__name__, str(self._model.reach()["api_key"]))
        words, status = clip(encodable(" ".join(text.split())), 400), _status(error)
        return Failure(f"HTTP {status}: {words}" if status else words, status)


def _status(error: BaseException) -> int | None:
    response = getattr(error, "response", None)
    if isinstance(response, dict):  # Bedrock
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    else:
        status = getattr(error, "status_code", None)
    return status if isinstance(status, int) else None
