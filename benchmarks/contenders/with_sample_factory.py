"""Sample Factory's APPO, with the settings of one of the examples in its package."""

import statistics
from typing import Any

import protocol
from sample_factory.algo.runners.runner import AlgoObserver
from sample_factory.train import make_runner


class Progress(AlgoObserver):
    def on_training_step(self, runner: Any, _: int) -> None:
        returns = runner.policy_avg_stats.get("reward", [[]])[0]
        steps = runner.env_steps.get(0, 0)
        protocol.progress(steps, float(statistics.fmean(returns)) if returns else None)


def configured(env: str, flags: list[str]) -> Any:
    if env == "Hopper-v5":
        from sf_examples.envpool.mujoco import train_envpool_mujoco as example

        example.register_mujoco_components()
        return example.parse_mujoco_cfg(["--env=mujoco_hopper", *flags])
    if env == "Pong-v5":
        from sf_examples.envpool.atari import train_envpool_atari as example

        example.register_atari_components()
        return example.parse_atari_args(["--env=atari_pong", *flags])
    from sf_examples import train_gym_env as example

    example.register_custom_components()
    return example.parse_custom_args([f"--env={env}", *flags])


if __name__ == "__main__":
    work = protocol.work()
    protocol.announce("sample-factory", "torch")
    flags = ["--device=cpu", f"--seed={work['seed']}", "--summaries_use_frameskip=False"]
    flags += work["setup"]["flags"]
    _, runner = make_runner(configured(work["env"], flags))
    runner.register_observer(Progress())
    runner.init()
    runner.run()
