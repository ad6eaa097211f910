"""The rows of the ledger. Their names are the store's format: add to them, and change none."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, Field, TypeAdapter

from ..base.errors import Code

Origin = Literal["mark", "pin()", "setting", "inherited", "episode"]
REFUSALS: tuple[Code, ...] = ("key_rejected", "balance_exhausted")
UNREADABLE = "unreadable"  # in place of a pin whose date could not be used


class Finding(NamedTuple):
    """A reason why a conversation is spoiled, or a warning."""

    code: str
    sentence: str


class Delivery(BaseModel):
    url: str
    crawl_date: str | None
    text_sha256: str


class Withheld(BaseModel):
    url: str
    crawl_date: str | None
    why: str


class Failure(BaseModel):
    code: Code
    status: int | None
    cause: str
    request: str = ""
    isolated: bool = False
    hint: str = ""


class Asked(BaseModel):
    """One lookup of a call, and what it was given: a stored reply, by name, or a failure."""

    endpoint: str
    request: dict[str, Any]
    reply: str | None = None
    failure: Failure | None = None
    cost: int = 0
    is_fallback: bool = False  # in a replay, the followed conversation never made the request


class ModelUse(BaseModel):
    model: str
    provider: str
    cutoff: str | None
    released: str | None = None  # only if the catalogue has it after the pin


class Columns(BaseModel):
    """Every row has these columns, which the recorder fills in."""

    time: str = ""
    conversation: str = ""
    session: str = ""
    parent_session: str | None = None
    kind: str
    pin: str | None = None


class CallRow(Columns):
    kind: Literal["call"] = "call"
    tool: str
    arguments: Any = None
    requested_as_of: str | None = None
    as_of: str | None = None
    outcome: str = "ok"
    partial: bool = False
    billed: int = 0
    lookups: int = 0
    from_store: bool = False
    seconds: float = 0.0
    delivered: list[Delivery] = []
    withheld: list[Withheld] = []
    failures: list[Failure] = []
    turn: str | None = None
    request: str = ""  # the search or page that the call was for, as `answered` and a failure name theirs
    answered: list[str] = []
    pages_read: int = 0
    billed_fetches: int | None = None
    asked: list[Asked] = []
    settings: dict[str, Any] = {}  # those that shaped the requests; format 1 has none
    replay_of: str | None = None
    result_sha256: str | None = None
    refused_key: str | None = None  # the start of the key's hash, if the service refused it or its balance

    @property
    def is_replay(self) -> bool:
        return self.settings.get("cache") == "replay"


class ToolRow(Columns):
    """A call to another tool under a pin."""

    kind: Literal["tool"] = "tool"
    tool: str
    allowed: bool
    admitted: bool = True  # it needed allow_tools; format 1 does not say
    is_own: bool = False  # a function that the user gave to an episode, for which the next four are kept
    arguments: Any = None
    result: str | None = None
    failure: str | None = None
    is_cut: bool = False


class TurnStart(Columns):
    kind: Literal["turn_start"] = "turn_start"
    turn: str
    fresh: bool = False  # a run begins here, as against going on from an earlier turn
    origin: Origin | None = None  # rows from before version 0.5 lack this and the next two
    store: str | None = None
    cache: str | None = None


class TurnEnd(Columns):
    kind: Literal["turn_end"] = "turn_end"
    turn: str
    answered: bool | None = None  # None in format 1, which has only `turn`
    calls: int = 0
    models: list[ModelUse] = []
    receipts: list[str] | None = None
    had_additions: bool = False


class Spoiled(Columns):
    kind: Literal["spoiled"] = "spoiled"
    reason: str
    code: str = "spoiled"  # the default is for rows from before reasons had codes


Row = CallRow | ToolRow | TurnStart | TurnEnd | Spoiled
ROW: TypeAdapter[Row] = TypeAdapter(Annotated[Row, Field(discriminator="kind")])
