"""A scripted model that speaks the chat completions API and keeps what it is sent."""

import json
import uuid

from .server import Server


class Script:
    """Steps, one a request: a final answer, a (tool, arguments) pair, or a function of the results so far."""

    def __init__(self, steps):
        self.steps = list(steps)
        self.requests = []

    @property
    def results(self):
        """What each tool call returned, in order."""
        messages = [message for request in self.requests for message in request["messages"]]
        return list({m["tool_call_id"]: m["content"] for m in messages if m["role"] == "tool"}.values())

    @property
    def tools(self):
        return {tool["function"]["name"] for request in self.requests for tool in request.get("tools", ())}

    @property
    def everything_sent(self):
        return json.dumps(self.requests, ensure_ascii=False)


class Model(Server):
    def __init__(self):
        self.scripts = {}
        self.unscripted = []  # side tasks, and requests in other APIs
        self.side_answer = "A side task's answer."
        super().__init__()

    def script(self, prompt, *steps):
        """Follow the steps in the conversation whose user messages hold this prompt."""
        self.scripts[prompt] = Script(steps)
        return self.scripts[prompt]

    def answer(self, handler, body):
        is_chat = handler.path.endswith("/chat/completions")
        said = [str(m["content"]) for m in body["messages"] if m["role"] == "user"] if is_chat else []
        found = [script for text in said for prompt, script in list(self.scripts.items()) if prompt in text]
        if found and body.get("tools"):
            script = found[-1]
            script.requests.append(body)
            step = script.steps.pop(0) if script.steps else "Done."
            self._complete(handler, body, step(script.results) if callable(step) else step)
            return
        self.unscripted.append(body)
        if is_chat:
            self._complete(handler, body, self.side_answer)
        else:
            handler.reply(
                400, {"error": {"type": "invalid_request_error", "message": "Only chat is spoken."}}
            )

    def _complete(self, handler, body, step):
        if isinstance(step, str):
            message, finish = {"role": "assistant", "content": step}, "stop"
        else:
            function = {"name": step[0], "arguments": json.dumps(step[1])}
            call = {
                "index": 0,
                "id": f"call_{uuid.uuid4().hex[:8]}",
                "type": "function",
                "function": function,
            }
            message, finish = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
        reply = {"id": "scripted", "created": 0, "model": "scripted"}
        if body.get("stream"):
            chunk = {**reply, "choices": [{"index": 0, "delta": message, "finish_reason": finish}]}
            events = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
            handler.reply(200, events.encode(), {"content-type": "text/event-stream"})
        else:
            handler.reply(
                200, {**reply, "choices": [{"index": 0, "message": message, "finish_reason": finish}]}
            )
