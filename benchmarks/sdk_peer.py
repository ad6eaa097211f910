"""Times the vendor's SDK. Reads "MODE COUNT" lines, and answers each with a JSON list of seconds."""

import asyncio
import json
import sys
import time
import uuid

from openreward.tools.web import run_search
from openreward.web_service import WebServiceClient, WebServiceConfig


async def main(query, as_of):
    async with WebServiceClient(WebServiceConfig.from_env()) as shared:
        for line in sys.stdin:
            mode, count = line.split()
            client = shared if mode == "shared" else None
            times = []
            for _ in range(int(count)):
                unique = f"{query} {uuid.uuid4().hex}"
                start = time.perf_counter()
                result = await run_search(query=unique, as_of=as_of, k=5, client=client)
                times.append(time.perf_counter() - start)
                result.raise_for_status()
            print(json.dumps(times), flush=True)


asyncio.run(main(*sys.argv[1:]))
