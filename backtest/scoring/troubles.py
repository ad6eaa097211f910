"""What went wrong in episodes, and their warnings, grouped by code."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import zip_longest
from typing import NamedTuple

from ..episode.result import Result, cause_of
from ..models.endings import advice_for
from .items import Item, Study

_UNKNOWN = "unknown"
_UNREADABLE = "the model's reply held no answer that could be read"
_COUNT_IN_ONE_EPISODE = re.compile(r" \(\d+\)$")
LABELS = {"spoiled": "spoiled", "guess": "no answer", "forecast": "answered, with a fault"}
"""What `run`, `score` and the report call an episode that went wrong, by what it counts as."""


class Trouble(NamedTuple):
    """A reason or a warning. A warning has no advice, and does not change what its episode counts as."""

    code: str
    sentence: str
    advice: str = ""
    counts_as: str = "forecast"

    @property
    def label(self) -> str:
        return LABELS[self.counts_as]


def label_of(result: Result) -> str:
    if result.stop == "answered" and result.clean:
        return "clean"
    return LABELS[result.counts_as]


def trouble_in(item: Item, result: Result) -> Trouble | None:
    if label_of(result) != "clean":
        code = cause_of(result)
    elif result.counts_as == "guess" and item.question.outcome is not None:
        code = "unreadable"  # the user's prompt asked for no probability, yet the episode is scored
    else:
        return None
    sentence = result.reasons[0] if result.reasons else _UNREADABLE
    return Trouble(code, sentence, advice_for(code, result.stop), result.counts_as)


def count_troubles(study: Study) -> dict[Trouble, int]:
    """Count the episodes with each trouble. Those that are spoiled come first."""
    found = [trouble_in(item, result) for item in study.items for result in item.results]
    counts = _count_alike([trouble] for trouble in found if trouble)
    return dict(sorted(counts.items(), key=lambda pair: pair[0].counts_as != "spoiled"))


def count_warnings(study: Study) -> dict[Trouble, int]:
    pairs = (zip_longest(each.warning_codes, each.warnings, fillvalue=_UNKNOWN) for each in study.results)
    return _count_alike([Trouble(*pair) for pair in of_one_episode] for of_one_episode in pairs)


def _count_alike(episodes: Iterable[list[Trouble]]) -> dict[Trouble, int]:
    """Count the episodes that share a code, under their most common sentence. The most come first."""
    sentences: dict[Trouble, Counter[str]] = defaultdict(Counter)
    counts = Counter[Trouble]()
    for troubles in episodes:
        kinds = {}
        for trouble in troubles:
            # A count within one episode would be misread beside a count of episodes.
            sentence = _COUNT_IN_ONE_EPISODE.sub("", trouble.sentence)
            # Nothing but its sentence shows that an unknown trouble is like another.
            kind = trouble._replace(sentence=sentence if trouble.code == _UNKNOWN else "")
            sentences[kind][sentence] += 1
            kinds[kind] = 1
        counts.update(kinds)
    return {
        kind._replace(sentence=sentences[kind].most_common(1)[0][0]): count
        for kind, count in counts.most_common()
    }
