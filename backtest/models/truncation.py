"""Finds out whether a server drops part of a conversation without saying so, as Ollama does.

The server's count of prompt tokens can only raise a doubt, since tokenizers and caches differ. The proof is
a second request with more words in its question: a server that reads everything counts more.
"""

import json
import re
from typing import Any

from .cost import Cost
from .messages import Message, read_message

# Tokenizers split at spaces and at these marks, at the least. A run of Chinese or Thai counts as one word.
_WORD = re.compile(r'[^\s"(),\-./:;<=>?\[\]{|}]+')
# No server cuts a prompt shorter than this, so one that has never counted so many has cut nothing.
_SHORTEST_CUT_TOKENS = 1_024
_FEWEST_BYTES_IN_A_TOKEN = 2.5
# A router's servers have different chat templates.
_TOLERANCE = 0.9
_PADDING_WORDS = 500


class PromptCounts:
    """A server's counts of one conversation, which only grows."""

    def __init__(self, tools: list[dict[str, Any]]) -> None:
        self._messages = 0
        self._bytes = len(json.dumps(tools))
        self._words = 0
        self._written = 0
        """The model has written this many tokens. A template may drop them, where they were reasoning."""
        self._fewest = 0
        """The conversation has at least this many tokens."""
        self._highest = 0

    def is_in_doubt(self, messages: list[Message], used: Cost) -> bool:
        """Take in what a request used, and tell whether its prompt may have been cut."""
        for message in map(read_message, messages[self._messages :]):
            self._bytes += len(message.text.encode())
            if message.role != "assistant":
                words = len(_WORD.findall(message.text))
                self._words += words
                self._fewest += words
        self._messages = len(messages)

        count = used.input_tokens
        # Some servers leave what they had cached out of the count.
        is_too_low = count + used.cached_input_tokens < _TOLERANCE * self._fewest
        self._fewest = max(self._fewest, count - self._written)
        self._written += used.output_tokens
        self._highest = max(self._highest, count)
        if not count or self._highest < _SHORTEST_CUT_TOKENS:
            return False
        could_be_longer = self._bytes > _FEWEST_BYTES_IN_A_TOKEN * count
        return is_too_low or (could_be_longer and _is_a_contexts_size(count))

    def proves_a_cut(self, used: Cost, used_when_padded: Cost) -> bool:
        has_grown = used_when_padded.input_tokens >= used.input_tokens + _PADDING_WORDS // 2
        padded_count = used_when_padded.input_tokens + used_when_padded.cached_input_tokens
        return not has_grown or padded_count < _TOLERANCE * self._words


def padded(messages: list[Message]) -> list[Message]:
    """Return the messages with more words in the question, which is the first thing that a server drops."""
    system, question, *rest = messages
    return [system, question | {"content": "and " * _PADDING_WORDS + question["content"]}, *rest]


def _is_a_contexts_size(count: int) -> bool:
    """Ollama cuts a prompt to its context, to one token less, or to half of it and two more."""
    for size in (count - 2, count - 1, count, count + 1):
        is_a_power_of_two = size.bit_count() == 1
        if is_a_power_of_two and size >= _SHORTEST_CUT_TOKENS:
            return True
    return count % 1_024 == 0 or count % 1_000 == 0
