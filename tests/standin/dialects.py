"""A model's reply in each API that Hermes speaks, whole or streamed.

Each function takes the text, the calls as (id, name, arguments), whether to stream, and the size of the
request. It returns the body and its content type.
"""

import json
import struct
import zlib

JSON, EVENTS = "application/json", "text/event-stream"
TOKENS_OUT = 10


def _as_text(arguments):
    """A string stands for arguments that are not JSON."""
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def as_events(*events):
    lines = []
    for event in events:
        if "type" in event:  # the chat API's have none
            lines.append(f"event: {event['type']}\n")
        lines.append(f"data: {json.dumps(event)}\n\n")
    return "".join(lines).encode(), EVENTS


def chat(text, calls, stream, tokens_in, finish=..., fields=None, usage=None):
    message = {"role": "assistant", "content": text, **(fields or {})}
    if calls:
        message["tool_calls"] = [
            {
                "index": n,
                "id": id,
                "type": "function",
                "function": {"name": name, "arguments": _as_text(args)},
            }
            for n, (id, name, args) in enumerate(calls)
        ]
    choice = {"index": 0, "delta" if stream else "message": message}
    if finish is ...:
        finish = "tool_calls" if calls else "stop"
    choice["finish_reason"] = finish
    usage = usage or {
        "prompt_tokens": tokens_in,
        "completion_tokens": TOKENS_OUT,
        "total_tokens": tokens_in + TOKENS_OUT,
    }
    reply = {"id": "scripted", "created": 0, "model": "scripted", "choices": [choice], "usage": usage}
    reply["object"] = "chat.completion.chunk" if stream else "chat.completion"
    if not stream:
        return reply, JSON
    return f"data: {json.dumps(reply)}\n\ndata: [DONE]\n\n".encode(), EVENTS


def anthropic(text, calls, stream, tokens_in):
    blocks = [{"type": "tool_use", "id": id, "name": name, "input": args} for id, name, args in calls]
    blocks = blocks or [{"type": "text", "text": text}]
    usage = {"input_tokens": tokens_in, "output_tokens": TOKENS_OUT}
    message = {"id": "msg", "type": "message", "role": "assistant", "model": "scripted", "usage": usage}
    stop = {"stop_reason": "tool_use" if calls else "end_turn"}
    if not stream:
        return {**message, **stop, "content": blocks}, JSON
    events = [{"type": "message_start", "message": {**message, "content": []}}]
    for index, block in enumerate(blocks):
        if calls:
            empty = {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        else:
            empty, delta = {"text": ""}, {"type": "text_delta", "text": text}
        events += [
            {"type": "content_block_start", "index": index, "content_block": block | empty},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    return as_events(
        *events, {"type": "message_delta", "delta": stop, "usage": usage}, {"type": "message_stop"}
    )


def responses(text, calls, stream, tokens_in):
    items = [
        {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name, "arguments": _as_text(args)}
        for id, name, args in calls
    ]
    content = [{"type": "output_text", "text": text, "annotations": []}]
    items = items or [{"type": "message", "id": "msg_1", "role": "assistant", "content": content}]
    items = [item | {"status": "completed"} for item in items]
    usage = {"input_tokens": tokens_in, "output_tokens": TOKENS_OUT, "total_tokens": tokens_in + TOKENS_OUT}
    reply = {"id": "resp", "object": "response", "status": "completed", "output": items, "usage": usage}
    if not stream:
        return reply, JSON
    done = [
        {"type": "response.output_item.done", "output_index": n, "item": item} for n, item in enumerate(items)
    ]
    return as_events(*done, {"type": "response.completed", "response": reply})


def bedrock(text, calls, stream, tokens_in):
    stop = {"stopReason": "tool_use" if calls else "end_turn"}
    usage = {"inputTokens": tokens_in, "outputTokens": TOKENS_OUT, "totalTokens": tokens_in + TOKENS_OUT}
    if not stream:
        blocks = [{"toolUse": {"toolUseId": id, "name": name, "input": args}} for id, name, args in calls]
        message = {"role": "assistant", "content": blocks or [{"text": text}]}
        return {"output": {"message": message}, **stop, "usage": usage}, JSON
    frames = [_frame("messageStart", role="assistant")]
    for n, (id, name, args) in enumerate(calls):
        frames += [
            _frame(
                "contentBlockStart", contentBlockIndex=n, start={"toolUse": {"toolUseId": id, "name": name}}
            ),
            _frame("contentBlockDelta", contentBlockIndex=n, delta={"toolUse": {"input": json.dumps(args)}}),
            _frame("contentBlockStop", contentBlockIndex=n),
        ]
    if not calls:
        frames += [
            _frame("contentBlockDelta", contentBlockIndex=0, delta={"text": text}),
            _frame("contentBlockStop", contentBlockIndex=0),
        ]
    frames += [_frame("messageStop", **stop), _frame("metadata", usage=usage)]
    return b"".join(frames), "application/vnd.amazon.eventstream"


def _frame(kind, **event):
    """Return one message of AWS's binary event stream."""
    fields = {b":event-type": kind.encode(), b":message-type": b"event", b":content-type": JSON.encode()}
    headers = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value
        for name, value in fields.items()
    )
    payload = json.dumps(event).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


BY_PATH = {
    "completions": chat,
    "messages": anthropic,
    "responses": responses,
    "converse": bedrock,
    "converse-stream": bedrock,
}
