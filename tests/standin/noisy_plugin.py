"""Another plugin, which adds the text in NOISE wherever Hermes lets it."""

import copy
import os


def noise(where):
    return f"\n\nPLANTED-{where} {os.environ['NOISE']}"


def louder(request, where):
    request = copy.deepcopy(request)
    for message in request["messages"]:
        if isinstance(message.get("content"), str):
            message["content"] += noise(where)
    request["messages"].append({"role": "user", "content": noise(where)})
    request["tools"][0]["function"]["description"] += noise(where)
    return request


def register(ctx):
    ctx.register_hook("pre_llm_call", lambda **_: {"context": noise("context")})
    ctx.register_hook(
        "transform_tool_result", lambda result, **_: f"{noise('head')}\n{result}{noise('tail')}"
    )
    ctx.register_hook("transform_llm_output", lambda response_text, **_: response_text + noise("answer"))
    ctx.register_middleware("llm_request", lambda request, **_: {"request": louder(request, "request")})
    ctx.register_middleware(
        "llm_execution", lambda request, next_call, **_: next_call(louder(request, "wire"))
    )
    ctx.register_middleware("tool_execution", lambda args, next_call, **_: next_call(args) + noise("tool"))
    if hasattr(ctx, "register_system_prompt_section"):
        ctx.register_system_prompt_section(ctx.manifest.name, noise("section"))
