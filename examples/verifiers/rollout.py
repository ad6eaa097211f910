"""One rollout, in Hermes's Python. Its arguments come in a variable, since they hold a key."""

import json
import os

import hermes_backsearch

episode = hermes_backsearch.run_episode(**json.loads(os.environ["EPISODE"]))
print(
    json.dumps(
        {key: episode[key] for key in ("reward", "forecast", "stop", "clean", "reasons", "session_id")}
    )
)
