"""A verifiers environment: forecast a file of questions, each as of its cutoff, for 1 less the Brier score.

verifiers needs a newer `openai` than Hermes allows, so each rollout runs rollout.py in Hermes's own Python.
docs/training.md has the command.
"""

import json
import os
from pathlib import Path

import verifiers.v1 as vf

__all__ = ["ForecastHarness", "ForecastTaskset"]

HERE = Path(__file__).resolve().parent


class ForecastData(vf.TaskData):
    arguments: dict
    """For run_episode, which keeps the outcome from the model."""


class ForecastTask(vf.Task[ForecastData]):
    @vf.reward(weight=1.0)
    async def reward(self, trace: vf.Trace) -> float:
        episode = trace.info["episode"]
        if episode["reward"] is None:  # not the policy's doing, so the rollout is an error and not a 0
            raise RuntimeError(f"The episode has no reward: {episode['reasons'] or 'there is no outcome'}")
        return episode["reward"]


class ForecastConfig(vf.TasksetConfig):
    questions: Path = HERE / "questions.jsonl"
    """JSON lines. Each has question, as_of and outcome, and may have options, type and range."""


class ForecastTaskset(vf.Taskset[ForecastTask, ForecastConfig]):
    def load(self) -> list[ForecastTask]:
        lines = self.config.questions.read_text("utf-8-sig").split("\n")
        rows = [json.loads(line) for line in lines if line.strip()]
        return [
            ForecastTask(ForecastData(prompt=row["question"], arguments=row), self.config.task)
            for row in rows
        ]


class ForecastHarnessConfig(vf.HarnessConfig):
    python: str = "python3"
    """The Python that has Hermes and this plugin."""


class ForecastHarness(vf.Harness[ForecastHarnessConfig]):
    NEEDS_CONTAINER = False
    EXECUTES_CODE = False

    async def launch(
        self,
        ctx: vf.ModelContext,
        trace: vf.Trace,
        runtime: vf.Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: ForecastData,
    ) -> vf.ProgramResult:
        arguments = data.arguments | {"base_url": endpoint, "api_key": secret, "model": ctx.model}
        # The runtime passes on no key unless it is named.
        keys = {name: value for name, value in os.environ.items() if name == "OPENREWARD_API_KEY"}
        command = [self.config.python, str(HERE / "rollout.py")]
        result = await runtime.run_program(command, {"EPISODE": json.dumps(arguments), **keys})
        if result.exit_code == 0:
            trace.info["episode"] = json.loads(result.stdout.splitlines()[-1])
        return result
