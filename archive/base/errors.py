"""The one exception that becomes a tool's error result."""

from typing import Literal, TypeVar

T = TypeVar("T")

Code = Literal[
    "invalid_arguments",
    "not_configured",
    "key_rejected",
    "balance_exhausted",
    "no_capture",
    "request_rejected",
    "rate_limited",
    "unavailable",
    "bad_response",
    "withheld",
    "interrupted",
    "blocked",
    "not_recorded",
    "store_failed",
    "budget_spent",
    "out_of_threads",
]

_NOT_EVIDENCE = "This is a failure, not a sign that there was no news."
_NEEDS_USER = f"{_NOT_EVIDENCE} Trying again will not help until the user fixes it."
_TRANSIENT = f"{_NOT_EVIDENCE} Trying the same call again later may help."

# Every error says whether trying again can help. None of these suggests a later date.
_ADVICE: dict[Code, str] = {
    "invalid_arguments": "Correct it and try again.",
    "not_configured": _NEEDS_USER,
    "key_rejected": _NEEDS_USER,
    "balance_exhausted": f"{_NEEDS_USER} Stop calling backsearch and backfetch.",
    "no_capture": "Trying again will not help. Pick another backsearch hit rather than guess URLs.",
    "request_rejected": f"{_NOT_EVIDENCE} Trying again unchanged will not help; simplify the request.",
    "rate_limited": _TRANSIENT,
    "unavailable": _TRANSIENT,
    "bad_response": _TRANSIENT,
    "withheld": "Conclude nothing from this. Trying again will not help; use another query or page.",
    "interrupted": f"{_NOT_EVIDENCE} Try again only if the user asks.",
    "blocked": "Trying again will not help; use another source.",
    "not_recorded": f"{_NOT_EVIDENCE} Trying again will not help.",
    "store_failed": _NEEDS_USER,
    "out_of_threads": _NEEDS_USER,
    "budget_spent": "Trying again will not help. Answer from what you already have.",
}
_TRY_LATER = "It may have been archived by a later as_of. Or pick a backsearch hit rather than guess URLs."
_LASTING: frozenset[Code] = frozenset(
    {"not_configured", "key_rejected", "balance_exhausted", "store_failed", "out_of_threads"}
)


class ToolError(Exception):
    """Says what happened (`cause`), and in `str()` also what the model should do next."""

    def __init__(
        self,
        code: Code,
        cause: str,
        *,
        status: int | None = None,
        isolated: bool = False,
        lasting: bool = False,
        hint: str = "",
    ) -> None:
        super().__init__(f"{cause} {_ADVICE[code]}")
        self.code: Code = code
        self.cause = cause
        self.status = status
        self.isolated = isolated
        """The fault may lie with this one page, while the service is well."""
        self.lasting = lasting or code in _LASTING
        """Other calls will fail in the same way until the user does something."""
        self.hint = hint
        """For the audit, and never shown to the model."""

    def without_a_pin(self) -> str:
        """Word the error for a conversation that is free to look at a later date."""
        if self.code == "no_capture":
            return f"{self.cause} {_TRY_LATER}"
        return str(self)

    @property
    def ends_the_call(self) -> bool:
        """Tell whether a call that meets this error must give up what else it has found."""
        return self.code in ("interrupted", "store_failed")


def for_a_person(code: Code, error: str) -> str:
    """Return an error's text without the orders that are meant for a model."""
    if _ADVICE[code] == _TRANSIENT:
        return error
    return error.removesuffix(f" {_ADVICE[code]}")


def or_raise(outcome: T | ToolError) -> T:
    if isinstance(outcome, ToolError):
        raise outcome
    return outcome
