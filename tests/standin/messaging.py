"""Hermes's real gateway, with a messaging platform that is only a list of events.

Run it in a Hermes home with the events as JSON. It prints the reply to each, as JSON, on its last line.
"""

import asyncio
import json
import os
import sys

from gateway.config import GatewayConfig, Platform, PlatformConfig
from gateway.platforms.base import BasePlatformAdapter, MessageEvent, MessageType, SendResult
from gateway.run import GatewayRunner
from gateway.session import SessionSource
from hermes_cli.plugins import discover_plugins


class Adapter(BasePlatformAdapter):
    async def connect(self, **_):
        return True

    async def disconnect(self):
        pass

    async def send(self, chat_id, content, reply_to=None, metadata=None):
        return SendResult(success=True, message_id="1")

    async def get_chat_info(self, chat_id):
        return {"name": chat_id, "type": "group"}


async def replies_to(events):
    discover_plugins()
    config = PlatformConfig(enabled=True, token="none")
    runner = GatewayRunner(GatewayConfig(platforms={Platform.TELEGRAM: config}))
    runner.adapters[Platform.TELEGRAM] = Adapter(config, Platform.TELEGRAM)
    replies = []
    for number, fields in enumerate(events):
        # A thread is shared, so the gateway puts the sender's name first.
        sender = {"chat_type": "group", "thread_id": "5", "user_id": "1", "user_name": "Ada"}
        source = SessionSource(Platform.TELEGRAM, fields.pop("chat"), **sender)
        if "media_urls" in fields:
            fields["message_type"] = MessageType.DOCUMENT
        event = MessageEvent(source=source, message_id=str(number), **fields)
        replies.append(await runner._handle_message(event))
    return replies


if __name__ == "__main__":
    os.environ["GATEWAY_ALLOW_ALL_USERS"] = "true"
    print("\n" + json.dumps(asyncio.run(replies_to(json.loads(sys.argv[1])))), flush=True)
    os._exit(0)  # the gateway leaves threads running
