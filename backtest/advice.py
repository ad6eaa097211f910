"""What the user can do about episodes that fell short."""

from collections.abc import Iterable

from ..pinning.findings import WARNINGS
from .result import EpisodeResult

REPLAY_STOPPED = (
    "The model did not repeat its recorded requests word for word, so it cannot be replayed. To check the "
    "recorded run, use `hermes backsearch audit --study STUDY` and `hermes backsearch score STUDY`. To run "
    "it afresh, copy its store.sqlite, set BACKSEARCH_STORE to the copy, and use `hermes backsearch run "
    "STUDY --out NEW` without --replay. Only new requests are then paid for."
)
_AGAIN = "Then repeat your `hermes backsearch run` command. It redoes what is spoiled."
_NEW_STUDY = "Start a study with a new --out and"
_NEARLY_ALL = 0.9

# By how the episode ended. The first line whose words are in its first reason counts.
_ADVICE: dict[str, list[tuple[str, str]]] = {
    "cancelled": [
        (
            "time limit",
            f"Give a longer --timeout, or fewer --workers if the model's server is busy. {_AGAIN}",
        ),
        ("", f"Give a higher --max-billed, if that stopped it. {_AGAIN}"),
    ],
    "failed": [
        ("not in the recording", REPLAY_STOPPED),
        ("HTTP 429", f"Give fewer --workers. {_AGAIN}"),
        ("max_tokens", f"{_NEW_STUDY} a lower --max-tokens."),
        (
            "the model",
            f"Check the model with `hermes model`, or check --base-url and --api-key-var. {_AGAIN}",
        ),
        ("your ", f"Mend the file that you give to --define. {_AGAIN}"),
        ("", f"Check the key and the store with `hermes backsearch status`. {_AGAIN}"),
    ],
    "no_answer": [
        ("ran out of tokens", f"{_NEW_STUDY} a higher --max-tokens, or a lower --reasoning."),
        ("stopped thinking", f"{_NEW_STUDY} a higher --max-tokens, or a lower --reasoning."),
        ("context", f"{_NEW_STUDY} a lower max_lookups setting."),
        ("as text", "Turn on the tool-call parser of the model's server, and give a new --out."),
        ("", f"{_NEW_STUDY} another --model, or a --prompt that asks plainly for the last line."),
    ],
    "answered": [
        ("trained until", f"{_NEW_STUDY} another --model, or correct the model_cutoff setting."),
        ("corpus", f"{_NEW_STUDY} a corrected corpus setting."),
        ("", f"{_NEW_STUDY} a later cutoff. `hermes backsearch audit --study STUDY` lists the reasons."),
    ],
}


def advice_on(played: EpisodeResult) -> str:
    reason = next(iter(played.reasons), "")
    return next(advice for words, advice in _ADVICE[played.stop] if words in reason)


def evidence_in_words(results: Iterable[EpisodeResult]) -> str | None:
    """For a study that had the archive. None if nearly all the episodes that count got evidence."""
    got = [WARNINGS["no_evidence"] not in each.warnings for each in results if each.counts]
    if sum(got) >= _NEARLY_ALL * len(got):
        return None
    return f"The model got evidence from the archive in only {sum(got):,} of {len(got):,} episodes."
