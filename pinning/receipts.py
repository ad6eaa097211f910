"""Fingerprints of what the user, the tools and the model said, to know it again without keeping it."""

import hashlib
import threading
import zlib
from collections import defaultdict
from collections.abc import Iterable

_HEAD_CHARS = 16


class Receipts:
    """A receipt is `speaker:length:CRC of the first characters:digest`. The CRC keeps a search linear."""

    def __init__(self, earlier: Iterable[str] = ()) -> None:
        self.new: list[str] = []
        self._lock = threading.Lock()  # a turn's tools may run on several threads
        self._known: set[str] = set()
        self._head_sizes: dict[str, frozenset[int]] = defaultdict(frozenset)
        self._lengths: dict[tuple[str, str], frozenset[int]] = defaultdict(frozenset)
        for receipt in earlier:
            self._file(receipt)

    def add(self, speaker: str, text: str) -> bool:
        """Give a text a receipt, and tell whether it is new. Its ends are trimmed, as Hermes trims them."""
        receipt = _receipt(speaker, text.strip())
        with self._lock:
            if not text.strip() or receipt in self._known:
                return False
            self._file(receipt)
            self.new.append(receipt)
        return True

    def match(self, speaker: str, text: str, start: int) -> int:
        """Return the end of the longest of the speaker's texts that starts here, or 0."""
        heads = {_crc(text[start : start + size]) for size in self._head_sizes[speaker]}
        lengths = {length for head in heads for length in self._lengths.get((speaker, head), ())}
        for length in sorted(lengths, reverse=True):
            if start + length <= len(text) and _receipt(speaker, text[start : start + length]) in self._known:
                return start + length
        return 0

    def _file(self, receipt: str) -> None:
        speaker, length, head, _ = receipt.split(":")
        self._known.add(receipt)
        self._head_sizes[speaker] |= {min(int(length), _HEAD_CHARS)}
        self._lengths[speaker, head] |= {int(length)}


def _receipt(speaker: str, text: str) -> str:
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]
    return f"{speaker}:{len(text)}:{_crc(text[:_HEAD_CHARS])}:{digest}"


def _crc(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='replace')) & 0xFFFF:x}"
