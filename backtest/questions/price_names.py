"""Finds the question that each price is of, by whatever in its file matches something in the study."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...archive.base.text import clip
from .cells import headings_in_words, is_missing, squashed, structured
from .errors import Fault, StudyError, refuse, unusable
from .price_file import HEADING, PriceFile, Roles, label, named, words_of
from .question import Question

FILE_NAME = "the file's name"
_IDS = "id"
_TOKENS = "token"
_HEADINGS_OF_IDS = ("id", "questionid", "qid")
_TOKEN = re.compile(r"token|asset")
_NUMBERED_APART = re.compile(r"\b(outcome|side|forecaster|user|trade|bet|order|index|unnamed|row)\b")
_OF_A_MARKET = re.compile(r"\b(id|ticker|market|question|slug)\b")
_SHORT_NUMBER = re.compile(r"[-\d.,]{1,15}")
_ADDED = "(?:prices?|history|trades|bets|candles|candlesticks|market|token|yes|polymarket|kalshi|manifold)"
_AROUND_A_NAME = re.compile(rf"^(?:{_ADDED}[-_. ])+|(?:[-_. ]{_ADDED})+$")


class Match(NamedTuple):
    """A column of a price file, and the study's column in which some of its values are."""

    heading: str
    column: str
    cells: list[str]
    groups: dict[str, set[str]]
    """The questions that each of those values names."""

    def __str__(self) -> str:
        return f"{self.heading} matches the study's {self.column}"


class Names:
    """Every value by which a study's questions could be named."""

    def __init__(self, questions: Sequence[Question]) -> None:
        self.sides = {"yes": True, "no": False}
        """Whether each of the study's tokens, and each word for a side, stands for Yes."""
        self._groups: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        self._events = {question.group: label(question.cell("event_ticker")) for question in questions}
        ids = {label(name) for question in questions for name in (question.id, question.group)}
        for question in questions:
            for column, name in self._names_of(question, ids):
                self._groups[name][column].add(question.group)
        by_name = self._groups.values()
        self._repeating = {column for found in by_name for column in found if len(found[column]) > 1} - {_IDS}

    def match(self, file: PriceFile, roles: Roles) -> Match | None:
        """Return what names the file's questions, if anything does. Raises StudyError if that is in doubt."""
        matches = self._matches(file, roles)
        if not matches:
            return None
        # Of two that agree, the one with fewer rows is the finer, as a market is beside its event.
        best, *others = sorted(matches, key=lambda m: (m.column != _IDS, -len(_named(m)), _count_rows(m)))
        for other in others:
            if _differ(best, other):
                cure = "Choose with --column id=HEADING, which can name a column of the file or of the study"
                raise unusable(file.path, f"{best}, but {other}, and they name other questions. {cure}")
        for name, groups in best.groups.items():
            if len(groups) > 1:
                ids = clip(" or ".join(sorted(groups)), 200)
                why = f"{clip(name, 60)} stands for markets of several sources or events; write it as {ids}"
                raise unusable(file.path, why)
        nameless = (place for place, name in zip(file.places, best.cells, strict=True) if not name)
        refuse(file.path, [Fault(place, "no_id", f"has no {best.heading}") for place in nameless])
        return best

    def name_of(self, file: PriceFile) -> str:
        name = label(file.path.stem)
        if name in self._groups:
            return name
        return _AROUND_A_NAME.sub("", name)

    def _names_of(self, question: Question, ids: set[str]) -> Iterator[tuple[str, str]]:
        for name in map(label, question.names):
            if name not in ids or name in (label(question.id), label(question.group)):
                yield _IDS, name
        yield "question", label(question.question)
        for heading, cell in question.columns.items():
            words, name = words_of(heading).split(), label(cell)
            if sides := _tokens_in(words, cell, question):
                self.sides |= sides
                yield from ((_TOKENS, token) for token in sides)
            elif is_missing(cell) or name in ("yes", "no", "true", "false") or squashed(heading) == _IDS:
                continue
            elif _TOKEN.search(heading.lower()) and re.search(r"\d", heading):
                continue  # Nothing says which of token1 and token2 is Yes.
            elif squashed(heading).endswith(("id", "title")) or not _SHORT_NUMBER.fullmatch(name):
                yield heading, name

    def _matches(self, file: PriceFile, roles: Roles) -> list[Match]:
        chosen = named(roles, "id", list(file.labels))
        of_study = {squashed(name) for name in roles.get("id", [])} - set(map(squashed, chosen))
        if chosen or roles.get("id") == []:
            columns = {heading: file.labels[heading] for heading in chosen}
        elif file.is_wide:
            columns = {HEADING: file.labels[HEADING]}
        else:
            columns = {name: cells for name, cells in file.labels.items() if _could_name(name, file)}

        matches = []
        for heading, cells in columns.items():
            matches += self._matches_of(heading, _with_answers(cells, file), file, of_study)
        if not (chosen or file.is_wide or any(map(_surely_names_several, matches))):
            cells = [self.name_of(file)] * len(file.prices)
            matches += self._matches_of(FILE_NAME, _with_answers(cells, file), file, of_study)
        return matches

    def _matches_of(self, heading: str, cells: list[str], file: PriceFile, chosen: set[str]) -> list[Match]:
        found: dict[str, dict[str, set[str]]] = defaultdict(dict)
        left_out = self._of_other_events(file) if file.is_wide else set()
        for name in dict.fromkeys(cells):
            for column, groups in self._groups.get(name, {}).items():
                # Short titles recur between events, so a heading need only be unique in its own.
                if (file.is_wide or column not in self._repeating) and groups - left_out:
                    found[column][name] = groups - left_out
        # Numbers match by chance, as those of Metaculus's posts and questions do. A heading settles that.
        columns = [column for column in found if squashed(column) in (chosen or {squashed(heading)})]
        if not columns and _IDS in found and squashed(heading) in _HEADINGS_OF_IDS:
            columns = [_IDS]
        return [Match(heading, column, cells, found[column]) for column in columns or found]

    def _of_other_events(self, file: PriceFile) -> set[str]:
        """Kalshi names a download after its event, whose ticker begins with that of its series."""
        name = f" {words_of(file.path.stem.lower())} "
        events = set(self._events.values()) - {""}
        named_events = {event for event in events if f" {words_of(event)} " in name}
        series = re.findall(r"(\w+) (?=[a-z]*\d)", name)
        if not named_events and not any(event.partition("-")[0] in series for event in events):
            return set()
        return {group for group, event in self._events.items() if event and event not in named_events}


def check_roles(roles: Roles, files: Sequence[PriceFile], questions: Sequence[Question]) -> None:
    """Raise StudyError if --column names a heading that no file has. That of an id may be the study's."""
    present = {squashed(heading): heading for file in files for heading in file.headings}
    of_study = {_IDS, "question", *(squashed(heading) for each in questions for heading in each.columns)}
    for role, headings in roles.items():
        for heading in headings:
            if squashed(heading) not in present and not (role == "id" and squashed(heading) in of_study):
                raise StudyError(
                    f"The prices have no column {heading}. They have {headings_in_words(present.values())}."
                )


def why_unmatched(file: PriceFile, study: str, example: Question) -> str:
    if not file.prices:
        return "none of its rows has a price"
    ours = f"{study}, such as {clip(example.group, 60)}"
    if file.is_wide:
        return (
            f"it has no column named price, and none of its headings ({headings_in_words(file.headings)}) "
            f"names a question of {ours}. If one column holds the prices, give --column price=HEADING"
        )
    return (
        f"nothing in it or its name, such as {clip(file.first_label or file.path.stem, 60)}, is an id of "
        f"{ours}, or is in another column that tells its questions apart. Add a column of ids, name the file "
        "after its question, or give --column id=HEADING"
    )


def _tokens_in(words: list[str], cell: object, question: Question) -> dict[str, bool]:
    """Return the tokens in a question's cell, and whether each is that of Yes, if that is known."""
    if question.type != "binary" or is_missing(cell) or not any(map(_TOKEN.match, words)):
        return {}
    tokens = structured(cell)
    if isinstance(tokens, list) and len(tokens) == 2:  # Polymarket lists them in the order of the outcomes.
        sides = [label(option) == "yes" for option in question.options or ["Yes", "No"]]
        return dict(zip(map(label, tokens), sides, strict=True))
    if "yes" in words or "no" in words:
        return {label(cell): "yes" in words}
    return {}


def _could_name(heading: str, file: PriceFile) -> bool:
    """Tell whether a column is anything but the numbers of rows, of people or of sides."""
    cells = file.labels[heading]
    values = set(cells)
    if not all(map(_SHORT_NUMBER.fullmatch, values - {""})):
        return True
    if _NUMBERED_APART.search(words_of(heading)):
        return False
    if len(values) < len(cells):
        return True
    # Numbers that never repeat count the rows, if another column looks more like the markets.
    counts = {name: len(set(other)) for name, other in file.labels.items()}
    return not any(
        n < len(cells) and (n > 1 or _OF_A_MARKET.search(words_of(name))) for name, n in counts.items()
    )


def _with_answers(cells: list[str], file: PriceFile) -> list[str]:
    """A bet on one of a Manifold market's answers is a price of that answer, whatever else names it."""
    for heading, answers in file.labels.items():
        if squashed(heading) == "answerid":
            return [answer or cell for answer, cell in zip(answers, cells, strict=True)]
    return cells


def _named(match: Match) -> set[str]:
    return set().union(*match.groups.values())


def _surely_names_several(match: Match) -> bool:
    """Tell whether the file is of several questions, so that a number in its name is only that of a page."""
    are_ids = squashed(match.heading).endswith("id") and len(set(match.cells)) < len(match.cells)
    return len(_named(match)) > 1 and (are_ids or not all(map(_SHORT_NUMBER.fullmatch, match.groups)))


def _count_rows(match: Match) -> int:
    return sum(map(match.groups.__contains__, match.cells))


def _differ(best: Match, other: Match) -> bool:
    for ours, theirs in set(zip(best.cells, other.cells, strict=True)):
        if ours in best.groups and theirs in other.groups and not best.groups[ours] & other.groups[theirs]:
            return True
    return any(map(_named(best).isdisjoint, other.groups.values()))
