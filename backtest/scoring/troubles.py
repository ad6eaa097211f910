"""Groups what went wrong in episodes, and their warnings, by code."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import zip_longest
from typing import NamedTuple

from ..episode.result import ONLY_BAD_REQUESTS, Result, cause_of
from ..models.endings import advice_for
from .items import Item, Study

_UNKNOWN = "unknown"
_UNREADABLE = "the model's reply held no answer that could be read"
_COUNT_IN_ONE_EPISODE = re.compile(r" \(\d+\)$")


class Trouble(NamedTuple):
    """A trouble is why an episode is spoiled, or has no answer."""

    code: str
    sentence: str
    advice: str
    is_spoiled: bool


class Group(NamedTuple):
    """A group is the episodes that share a reason or a warning."""

    code: str
    sentence: str
    """The sentence is the one that most of these episodes have."""
    episodes: int


class TroubleGroup(NamedTuple):
    code: str
    sentence: str
    episodes: int
    advice: str
    is_spoiled: bool

    @property
    def has_an_answer(self) -> bool:
        """Tell whether these episodes are scored on their own answers, although they are not clean."""
        return self.code == ONLY_BAD_REQUESTS


def trouble_in(item: Item, result: Result) -> Trouble | None:
    """Return what went wrong in an episode, if anything did."""
    if result.stop != "answered" or not result.clean:
        code = cause_of(result)
    elif result.forecast is None and item.question.outcome is not None:
        code = "unreadable"  # the user's prompt asked for no probability, yet the episode is scored
    else:
        return None
    sentence = result.reasons[0] if result.reasons else _UNREADABLE
    return Trouble(code, sentence, advice_for(code, result.stop), is_spoiled=not result.counts)


def group_troubles(study: Study) -> list[TroubleGroup]:
    """Return the groups of spoiled episodes, and then of those without an answer, each largest first."""
    found = [trouble_in(item, result) for item in study.items for result in item.results]
    groups = []
    for is_spoiled in (True, False):
        troubles = [each for each in found if each and each.is_spoiled == is_spoiled]
        advice = {(each.code, _label(each.sentence)): each.advice for each in troubles}
        for group in _grouped([(each.code, each.sentence)] for each in troubles):
            groups.append(TroubleGroup(*group, advice[group.code, group.sentence], is_spoiled))
    return groups


def group_warnings(study: Study) -> list[Group]:
    return _grouped(
        zip_longest(result.warning_codes, result.warnings, fillvalue=_UNKNOWN) for result in study.results
    )


def _grouped(episodes: Iterable[Iterable[tuple[str, str]]]) -> list[Group]:
    """Count episodes, each given as its codes with their sentences. The largest group comes first."""
    labels: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    counts = Counter[tuple[str, str]]()
    for findings in episodes:
        keys = []
        for code, sentence in findings:
            label = _label(sentence)
            key = (code, label if code == _UNKNOWN else "")  # nothing shows that unknown ones are alike
            labels[key][label] += 1
            if key not in keys:
                keys.append(key)
        counts.update(keys)
    return [Group(key[0], labels[key].most_common(1)[0][0], count) for key, count in counts.most_common()]


def _label(sentence: str) -> str:
    """Leave out a count within one episode, which would be misread beside a count of episodes."""
    return _COUNT_IN_ONE_EPISODE.sub("", sentence)
