"""The request that the first release made of a call, by which its recordings are still found.

It read arguments and settings less well, and kept lists in the order given. Nothing here may change.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

from ..base.domains import host_in
from ..base.source import Request
from ..base.text import encodable, is_blank


def old_request(
    request: Request, *, given: Mapping[str, Any], settings: Mapping[str, Any], may_summarise: bool
) -> dict[str, Any] | None:
    """Return the request that the first release made of a call, or None if it refused the call."""
    if request.path == "/search":
        return _search(given, settings, request.body["as_of"])
    # It took a word for nothing, such as "null", for a prompt.
    prompt = given.get("prompt")
    page = {name: request.body[name] for name in ("url", "as_of")}
    if may_summarise and isinstance(prompt, str) and prompt.strip():
        page |= {"summarize": True, "prompt": encodable(prompt).strip()}
    return page


def _search(given: Mapping[str, Any], settings: Mapping[str, Any], as_of: str) -> dict[str, Any] | None:
    try:
        if is_blank(given.get("k")):
            k = 5
        else:
            k = min(max(int(float(given["k"])), 1), 20)
        request: dict[str, Any] = {"query": encodable(str(given["query"])).strip(), "as_of": as_of, "k": k}
        blocked = _hosts(settings.get("blocked_domains"))
        if allowed := _hosts(given.get("allowed_domains")):
            suffixes = tuple(f".{domain}" for domain in blocked)
            request["allowed_domains"] = [host for host in allowed if not f".{host}".endswith(suffixes)]
        elif unwanted := _hosts(given.get("blocked_domains")) + blocked:
            request["blocked_domains"] = list(dict.fromkeys(unwanted))
        if corpus := _names(settings.get("corpus")):
            request["corpus"] = corpus
        return request
    except (KeyError, ValueError, TypeError, OverflowError):
        return None


def _hosts(value: Any) -> list[str]:
    return list(dict.fromkeys(map(host_in, _names(value))))


def _names(value: Any) -> list[str]:
    if isinstance(value, str):
        if value.lstrip().startswith("["):
            value = json.loads(value)
        else:
            value = [value]
    return list(dict.fromkeys(name for item in value or () for name in re.findall(r"[^\s,;]+", item)))
