"""The verbatim parts of a long page that best match a question: BM25 over short pieces."""

import math
import re
import unicodedata
from collections import Counter

GAP = "\n[…]\n"

# A piece ends at a sentence's end if it can, else at a space, else anywhere.
_PIECE = re.compile(r".{200,600}?(?:[.!?؟।]\s+|[。！？\n])|.{200,600}\s|.{1,600}", re.DOTALL)
# Thai, Lao, Burmese, Khmer, kana, Han and Hangul: no spaces to split words on, so match pairs of characters.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
# \w leaves out the vowel signs of Indic scripts.
_WORD = re.compile(r"[\w\u0900-\u0963\u0966-\u0dff]+")
_ACCENT = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]")
# Comparing only the start of a word stands in for a stemmer in any language that inflects at the end.
_STEM_CHARS = 5
_K1, _B = 1.2, 0.75
# An answer often runs on into the next piece, or is introduced by the one before.
_NEIGHBOUR_WEIGHTS = {1: 0.4, 2: 0.15}


def best_passages(text: str, question: str, limit: int) -> str:
    """Return at most `limit` characters of `text`, in page order, with GAP wherever some is left out."""
    if len(text) <= limit:
        return text
    pieces = _PIECE.findall(text)
    scores = _with_neighbours(_bm25(pieces, set(_terms(question))))
    chosen: set[int] = set()
    room = limit - len(GAP)
    # The sort is stable, so where nothing matches the top of the page wins.
    for index in sorted(range(len(pieces)), key=lambda i: -scores[i]):
        new_gaps = 1 - len(chosen & {index - 1, index + 1})
        cost = len(pieces[index]) + new_gaps * len(GAP)
        if cost <= room:
            chosen.add(index)
            room -= cost
    parts = []
    for index, piece in enumerate(pieces):
        if index in chosen:
            parts.append(piece)
        elif index == 0 or index - 1 in chosen:
            parts.append(GAP)
    return "".join(parts)


def _terms(text: str) -> list[str]:
    text = text.casefold()
    terms: list[str] = []
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
        for run in _UNSPACED_RUN.findall(text):
            terms += run
            terms += (run[i : i + 2] for i in range(len(run) - 1))
        text = _UNSPACED_RUN.sub(" ", text)
    return terms + [word[:_STEM_CHARS] for word in _WORD.findall(text)]


def _bm25(pieces: list[str], wanted: set[str]) -> list[float]:
    counts = [Counter(filter(wanted.__contains__, _terms(piece))) for piece in pieces]
    holders = Counter(term for count in counts for term in count)
    rarity = {term: math.log(1 + (len(pieces) - n + 0.5) / (n + 0.5)) for term, n in holders.items()}
    mean_length = sum(map(len, pieces)) / len(pieces)
    scores = []
    for piece, count in zip(pieces, counts, strict=True):
        damping = _K1 * (1 - _B + _B * len(piece) / mean_length)
        scores.append(sum(rarity[term] * n / (n + damping) for term, n in count.items()))
    return scores


def _with_neighbours(scores: list[float]) -> list[float]:
    spread = list(scores)
    for distance, weight in _NEIGHBOUR_WEIGHTS.items():
        for index in range(len(scores) - distance):
            spread[index] += weight * scores[index + distance]
            spread[index + distance] += weight * scores[index]
    return spread
