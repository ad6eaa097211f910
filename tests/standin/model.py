"""A scripted model that keeps what it is sent.

A step is a final answer, a (tool, arguments) pair, a list of such pairs, an HTTP status to fail with, a
Refusal, a Failure, an Ending, a Written or a Broken.
"""

import json
import re
import zlib
from dataclasses import dataclass
from functools import partial

from .dialects import BY_PATH, as_events
from .server import Server


@dataclass
class Refusal:
    status: int
    message: str
    fields: dict | None = None
    """These are more fields of the error, such as its code."""


@dataclass
class Failure:
    """This body is sent with this status, just as it is written here."""

    status: int
    body: object
    headers: dict | None = None


@dataclass
class Ending:
    """An ending is a reply of the chat API with a finish_reason of its own."""

    text: object
    """This may also be calls, as a step has them."""
    finish: str | None
    fields: dict | None = None
    """These are more fields of the message."""
    usage: dict | None = None


@dataclass
class Written:
    """This reply is sent with a 200, just as it is written here."""

    whole: dict | None
    events: list | None = None
    """A request for a stream gets these, if there are any."""

    def send(self, handler, is_streamed):
        if is_streamed and self.events:
            body, kind = as_events(*self.events)
            handler.reply(200, body, {"content-type": kind})
        else:
            handler.reply(200, self.whole)


@dataclass
class Broken:
    """The connection drops in the middle of the reply, or stalls there until the client hangs up."""

    stalls: bool = False


def history(request):
    return request.get("messages") or request.get("input") or []


def _text(content):
    if isinstance(content, str):
        return content
    return "".join(block.get("text", "") for block in content or ())


def results_in(request):
    """Return each tool result of a request, by its call's id, in any of the APIs."""
    found = {}
    for message in history(request):
        if message.get("role") == "tool":
            found[message["tool_call_id"]] = _text(message["content"])
        elif message.get("type") == "function_call_output":
            found[message["call_id"]] = _text(message["output"])
        elif isinstance(message.get("content"), list):
            for block in (each.get("toolResult", each) for each in message["content"]):
                if call := block.get("tool_use_id") or block.get("toolUseId"):
                    found[call] = _text(block["content"])
    return found


def said_in(request):
    return [_text(message["content"]) for message in history(request) if message.get("role") == "user"]


def tools_in(request):
    tools = request.get("toolConfig", request).get("tools", ())
    return {(tool.get("function") or tool.get("toolSpec") or tool).get("name") for tool in tools} - {None}


class Script:
    """A script has one step for each request. A function of the results so far may stand for one."""

    def __init__(self, steps):
        self.steps = list(steps)
        self.requests = []

    @property
    def results(self):
        """Return the result of each tool call, in order."""
        return list({id: text for each in self.requests for id, text in results_in(each).items()}.values())

    @property
    def tools(self):
        return set().union(*map(tools_in, self.requests))

    @property
    def everything_sent(self):
        return json.dumps(self.requests, ensure_ascii=False)


class Model(Server):
    def __init__(self):
        self.scripts = {}
        self.unscripted = []
        self.headers = []
        self.policy = lambda request: "A side task's answer."  # the step for a request without a script
        self.numbers_calls = False  # as some servers do, so that ids collide
        self.latency = 0.0
        self.count_tokens = lambda request: len(json.dumps(request)) // 4
        self.reply_headers = {}
        super().__init__()

    def script(self, prompt, *steps):
        """Follow the steps in the conversation whose user messages hold this prompt."""
        self.scripts[prompt] = Script(steps)
        return self.scripts[prompt]

    def answer(self, handler, body):
        dialect = BY_PATH.get(handler.path.partition("?")[0].rpartition("/")[2])
        if not dialect:
            handler.reply(404, {"detail": "Not Found"})
            return
        step = self._step_for(body)
        self.stopped.wait(self.latency)
        self.headers.append(dict(handler.headers))
        if isinstance(step, int):
            step = Refusal(step, f"Scripted status {step}.")
        if isinstance(step, Refusal):
            error = {"type": "refused", "message": step.message, **(step.fields or {})}
            handler.reply(step.status, {"error": error}, {"retry-after": "0.01"})
        elif isinstance(step, Failure):
            handler.reply(step.status, step.body, step.headers)
        elif isinstance(step, Broken):
            self._break_off(handler, step)
        elif isinstance(step, Written):
            step.send(handler, is_streamed=body.get("stream"))
        else:
            self._reply(handler, body, dialect, step)

    def _step_for(self, body):
        scripts = list(self.scripts.items())
        found = [script for text in said_in(body) for key, script in scripts if key in text]
        if not (found and tools_in(body)):
            self.unscripted.append(body)
            return self.policy(body)
        script = found[-1]
        script.requests.append(body)
        step = script.steps.pop(0) if script.steps else "Done."
        if callable(step):
            return step(script.results)
        return step

    def _break_off(self, handler, step):
        part = 'data: {"choices": [{"index": 0, "delta": {"content": "Probability: 0.9"}}]}\n\n'
        handler.wfile.write(f"HTTP/1.1 200 OK\r\ncontent-length: 999\r\n\r\n{part}".encode())
        handler.close_connection = True
        if step.stalls:
            handler.wfile.flush()
            handler.connection.recv(1)

    def _reply(self, handler, body, dialect, step):
        if isinstance(step, Ending):
            dialect = partial(dialect, finish=step.finish, fields=step.fields, usage=step.usage)
            step = step.text
        if isinstance(step, str):
            text, pairs = step, []
        elif isinstance(step, tuple):
            text, pairs = None, [step]
        else:
            text, pairs = None, step
        # The same conversation gets the same ids, so that two runs of it can be compared.
        base = "" if self.numbers_calls else f"{zlib.crc32(json.dumps(history(body)[1:]).encode()):x}"
        calls = [(f"call_{base}{n}", *pair) for n, pair in enumerate(pairs)]
        stream = body.get("stream") or handler.path.endswith("-stream")
        reply, kind = dialect(text, calls, stream, self.count_tokens(body))
        handler.reply(200, reply, {"content-type": kind, **self.reply_headers})


def forecaster(request):
    """Search for the question, read the first hit, and answer. This policy knows nothing."""
    question, results = said_in(request)[0].partition("\n")[0], list(results_in(request).values())
    if tools_in(request) and not results:
        return "backsearch", {"query": re.sub(r"\W+", " ", question.removeprefix("Question: "))[:300]}
    if len(results) == 1 and (hits := json.loads(results[0]).get("hits")):
        return "backfetch", {"url": hits[0]["url"]}
    return f"Little points either way.\n\n{even_answer(request)}"


def even_answer(request):
    """Return a last line of the form that the request asks for."""
    letters = re.findall(r"^([A-Z]+)\. ", said_in(request)[0].rpartition("Options:")[2], re.MULTILINE)
    if "five quantiles" in json.dumps(request):
        return 'Answer: {"0.1": 1, "0.25": 2, "0.5": 3, "0.75": 4, "0.9": 5}'
    if "five short answers" in json.dumps(request):
        return 'Answer: {"Jorn Ansel": 0.6, "Brook": 0.2}'
    if "Options:" in said_in(request)[0]:
        return f"Answer: {json.dumps(dict.fromkeys(letters, 1 / len(letters)))}"
    return "Probability: 0.3"


def replying(*steps):
    """Return a policy that takes these steps in turn, and then repeats the last."""
    left = list(steps)
    return lambda request: left.pop(0) if len(left) > 1 else left[0]
