import numpy as np
import pytest
from batches import NETWORK, assert_close
from running import SMALL, rows_of, started, untimed

from shoal.agents import trpo
from shoal.configs import AdaptConfig
from shoal.envs import EnvConfig, make_env
from shoal.experiments import train
from shoal.experiments.training.adaptive import Choice, decide
from shoal.launch import make_mesh
from shoal.launch.runner import Changes, padded_length


def paces(means, start=(2000, 0.005), **settings):
    config, pace = AdaptConfig("reward", **settings), Choice(*start)
    for mean in means:
        pace = decide(config, pace.seeing(float(np.sum(mean)), np.size(mean)), 0.01, None)
        yield pace.batch, round(pace.trust_region, 6)


def test_the_reward_rule_trades_the_batch_against_the_trust_region():
    assert [*paces([10, [12, 14], 13, [], 14])] == [
        *((2000, 0.005), (1700, 0.0055), (2000, 0.005)),
        *((2000, 0.005), (1700, 0.0055)),
    ]
    assert [*paces(range(30))][-1] == (1200, 0.01)
    assert [*paces([0] * 99)][-1] == (20_000, 0.001)


@pytest.mark.parametrize("means", [[100, 104, 110], [-100, -96, -90]])
def test_a_rise_must_pass_the_margin_whatever_the_sign(means):
    assert [batch for batch, _ in paces(means, margin=0.05)] == [2000, 2300, 2000]


@pytest.mark.parametrize(
    ("batch", "scale", "after"),
    [(2000, 4400, 2200), (2000, 1e9, 2500), (2000, None, 2500), (2000, 1, 1600), (1300, 1, 1200)],
)
def test_the_noise_rule_moves_towards_its_share_of_the_scale(batch, scale, after):
    assert decide(AdaptConfig("noise", share=0.5), Choice(batch, 0.01), 0.01, scale)[:2] == (
        after,
        0.01,
    )


def test_capacities_double():
    assert [padded_length(n, 16) for n in (1, 16, 17, 32, 33, 65)] == [16, 16, 32, 32, 64, 128]


@pytest.mark.parametrize("backend", ["gymnax", "gymnasium"])
@pytest.mark.slow
def test_a_padded_rollout_learns_as_a_short_one_and_few_lengths_compile(backend):
    env, mesh = make_env(EnvConfig("CartPole-v1", backend)), make_mesh(2)

    def run(first, length):
        h = trpo.Hyperparameters(first, fisher_stride=1, critic_minibatches=1, cg_steps=2)
        agent = trpo.make(env.observation_space, env.action_space, h, NETWORK)
        with started(agent, env, h, num_envs=4, mesh=mesh) as (runner, iterate):
            for _ in range(2):
                runner.change(0, Changes(rollout_length=length))
                last = iterate()
        return (last.state.params, last.state.statistics, last.counts), len(runner.source._programs)

    padded, programs = run(8, 12)
    assert_close(padded, run(12, None)[0], 1e-3)
    assert programs == 2


@pytest.mark.slow
def test_an_adaptive_run_logs_its_batches_and_resumes_exactly(tmp_path):
    rule = {"rule": "reward", "every": 2, "smallest": 48, "largest": 72, "step": 8, "margin": 0.1}
    settings = SMALL | {"env": "CartPole-v1", "adapt": rule, "agent.kl_decay": 0}
    whole = train(out=tmp_path / "whole", steps=1500, quiet=True, **settings)
    train(out=tmp_path / "parts", steps=800, quiet=True, **settings)
    parts = train(resume=tmp_path / "parts", steps=1500, quiet=True)
    rows = rows_of(whole.folder)
    assert untimed(rows) == untimed(rows_of(parts.folder))
    assert len({row["batch"] for row in rows}) > 1 and len({row["max_kl"] for row in rows}) > 1
    steps = np.diff([0, *(row["step"] for row in rows)])
    assert all(row["batch"] - 8 <= n <= row["batch"] for row, n in zip(rows, steps, strict=True))
    assert all(row["kl"] <= row["max_kl"] for row in rows)
