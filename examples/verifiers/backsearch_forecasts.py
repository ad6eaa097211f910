"""A verifiers environment: forecast a file of questions, each as of its cutoff, for 1 less the Brier score.

It needs this plugin installed beside verifiers, and no Hermes. docs/training.md has the command.
"""

from pathlib import Path

import verifiers.v1 as vf

import hermes_backsearch

__all__ = ["ForecastHarness", "ForecastTaskset"]

HERE = Path(__file__).resolve().parent


class ForecastData(vf.TaskData):
    arguments: dict
    """These go to run_episode, which keeps the outcome from the model."""


class ForecastTask(vf.Task[ForecastData]):
    @vf.reward(weight=1.0)
    async def reward(self, trace: vf.Trace) -> float:
        episode = trace.info["episode"]
        if episode["reward"] is None:  # not the policy's doing, so the rollout is an error and not a 0
            raise RuntimeError(f"The episode has no reward: {episode['reasons'] or 'there is no outcome'}")
        return episode["reward"]


class ForecastConfig(vf.TasksetConfig):
    questions: Path = HERE / "questions.jsonl"
    """This can be any file that `backsearch run` takes."""
    flags: dict = {}  # noqa: RUF012
    """These go to load_questions, and look like {"days_after_open": 1, "sample": 100}."""


class ForecastTaskset(vf.Taskset[ForecastTask, ForecastConfig]):
    def load(self) -> list[ForecastTask]:
        questions = hermes_backsearch.load_questions(self.config.questions, **self.config.flags)
        return [
            ForecastTask(ForecastData(prompt=each["question"], arguments=each), self.config.task)
            for each in questions
            if each["outcome"] is not None
        ]


class ForecastHarness(vf.Harness[vf.HarnessConfig]):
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
        policy = {"base_url": endpoint, "api_key": secret, "model": ctx.model}
        episode = await hermes_backsearch.run_episode_async(**data.arguments, **policy)
        kept = ("reward", "forecast", "stop", "clean", "reasons", "calls", "session_id")
        trace.info["episode"] = {key: episode[key] for key in kept}
        return vf.ProgramResult(exit_code=0, stdout="", stderr="")
