"""The options of each command and function. `docs/reference.md` says what they mean."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ValidationError

from . import values
from .values import PRICE_ROLES, Shard, number, whole_number

DEFAULT_TIMEOUT_SECONDS = 1_800.0
DEFAULT_CORRECTIONS = 2

_Count = Annotated[int | None, whole_number(1)]
_Files = Annotated[list[Path], BeforeValidator(values.listed)]
_Seconds = Annotated[float, number(0.001)]


class OptionError(ValueError):
    def __init__(self, name: str, rule: str) -> None:
        super().__init__(name, rule)
        self.name, self.rule = name, rule

    def __str__(self) -> str:
        return f"{self.name} {self.rule}"


class Options(BaseModel, frozen=True):
    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """Read what a user gave, in which None stands for an option that was left out."""
        if unknown := [name for name in given if name not in cls.model_fields]:
            raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
        try:
            return cls.model_validate({name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
            rule = first["msg"].removeprefix("Value error, ").replace("Input should", "must")
            raise OptionError(str(first["loc"][0]), rule) from None

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class FileOptions(Options, frozen=True):
    encoding: str | None = None
    resolutions: _Files = []


class QuestionOptions(FileOptions, frozen=True):
    questions: _Files = []
    column: Annotated[dict[str, list[str]], BeforeValidator(values.columns)] = {}
    as_of: Annotated[str, BeforeValidator(str)] | None = None
    days_after_open: Annotated[list[int], BeforeValidator(values.days_after)] = []
    days_before: Annotated[list[int], BeforeValidator(values.days_before)] = []
    where: Annotated[list[tuple[str, str]], BeforeValidator(values.conditions)] = []
    resolved: bool = False
    sample: _Count = None
    seed: Annotated[int, whole_number(0)] = 0
    limit: _Count = None
    model: str | None = None
    closed_book: bool | None = None


class ModelChoice(Options, frozen=True):
    """Whatever is None is left to the study that a run inherits from, and then to Hermes's config."""

    model: str | None = None
    provider: str | None = None
    temperature: Annotated[float | None, number(0)] = None
    reasoning: str | None = None
    max_tokens: _Count = None
    base_url: str | None = None
    api_key: str | None = None


class RunOptions(QuestionOptions, ModelChoice, frozen=True):
    out: Path
    prompt: Path | None = None
    define: Path | None = None
    carry: str | None = None
    rollouts: _Count = None
    replay: Path | None = None
    amend: bool = False
    dry_run: bool = False
    workers: Annotated[int, whole_number(1)] = 8
    timeout: _Seconds = DEFAULT_TIMEOUT_SECONDS
    max_billed: Annotated[int | None, whole_number(0)] = None
    shard: Annotated[Shard, BeforeValidator(values.shard)] = Shard()


class ScoreOptions(FileOptions, frozen=True):
    crowd: _Files = []
    column: Annotated[dict[str, list[str]], BeforeValidator(partial(values.columns, roles=PRICE_ROLES))] = {}
    cluster: Annotated[str | None, BeforeValidator(values.one)] = None
    by: Annotated[str | None, BeforeValidator(values.one)] = None


class EpisodeOptions(Options, frozen=True):
    """A field of any type is checked by what reads it, which has to know the type of answer."""

    id: Any = None
    message: Annotated[str | None, BeforeValidator(values.some_text)] = None
    type: Any = None
    options: Annotated[list[Any], BeforeValidator(values.a_list)] = []
    range: Annotated[tuple[Any, Any], BeforeValidator(values.bounds)] = (None, None)
    zero_point: Any = None
    outcome: Any = None
    prompt: str | None = None
    closed_book: bool = False
    answer_model: Any = None
    tools: Any = None
    corrections: Annotated[int, whole_number(0)] = DEFAULT_CORRECTIONS
    timeout: _Seconds = DEFAULT_TIMEOUT_SECONDS
    model: str | None = None


class RunEpisodeOptions(EpisodeOptions, ModelChoice, frozen=True):
    pass
