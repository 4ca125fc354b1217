import pytest

from shoal.experiments.cli import run

CARTPOLE = "train --env=CartPole-v1"
SWEEP = "sweep --env=CartPole-v1"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("trian", "Did you mean 'train'"),
        ("train", "no environment is named"),
        ("train CartPole-v1", "unexpected argument"),
        ("train --env", "Missing value"),
        (f"{CARTPOLE} --agent=tpro", "Did you mean 'trpo'"),
        ("train --env=Cartpole-v1", "Did you mean 'CartPole-v1'"),
        ("train --env=Hopper", "Did you mean 'Hopper-v5'"),
        ("train --env=Pong-v5 --env.backend=gymnax", "Use --env.backend=envpool"),
        ("train --env=Pong-v4", "or PongNoFrameskip-v4"),
        ("train --env=ALE/Qbert-v5 --env.sticky_actions=0 --dry_run", "For none, use Qbert-v5"),
        ("train --env=traps:Guess --network.critic_only=goal", "no key of the observation"),
        ("train --env=traps:Guess --env.origins=7:1", "an index below 1"),
        ("train --env=LunarLander-v3 --env.kwargs.continuous=true", "add --env.backend=gymnasium"),
        ("train --env=Pendulum-v1 --env.kwargs.version=1", "add --env.backend=envpool"),
        ("train --env=quirks:Returns-v0 --env.kwargs.step=four", "Return five"),
        (f"{CARTPOLE} --env.channels=last", "applies only to images"),
        ("train --env=nowhere:Thing-v0", "cannot import 'nowhere'"),
        ("train --env=probes:Nested-v0", "Text observation space"),
        ("train --env=probes:Buttons-v0", "Text action space"),
        ("train --env=CartPole-v1 --env.wrappers=Flatten", "is no import path"),
        ("train --env=CartPole-v1 --env.wrappers=absent:W", "cannot import the wrapper"),
        ("train --env=CartPole-v1 --env.sum_info=cost", "unknown key of info"),
        ("train --env=CartPole-v1 --stop.metric=is_success", "Did you mean 'info/is_success'"),
        ("train --env=CartPole-v1 --stop.after=soon", "such as 90s"),
        ("train --env=CartPole-v1 --start_from=absent", "is not a run folder"),
        ("train --env=CartPole-v1 --start_policy=first", "must be best, last or a number"),
        ("train --env=math:pi", "gives the type float"),
        (f"{CARTPOLE} --agent.maxkl=1", "Did you mean 'agent.max_kl'"),
        (f"{CARTPOLE} --agent.gamma=1.5", "agent.gamma must be at most 1"),
        (f"{CARTPOLE} --agent.max_kl=0", "agent.max_kl must be above 0"),
        (f"{CARTPOLE} --agent.max_kl=nan", "must be a number"),
        (f"{CARTPOLE} --steps=-5", "steps must be at least 1"),
        (f"{CARTPOLE} --eval.greedy=maybe", "eval.greedy"),
        (f"{CARTPOLE} --devices=3", "--env.num_envs=18"),
        (f"{CARTPOLE} --agent.rollout_length=65", "must divide"),
        (f"{CARTPOLE} --agent=ppo --agent.rollout_length=65", "must divide"),
        (f"{CARTPOLE} --agent=ppo --agent.cg_steps=5", "unknown ppo setting"),
        (f"{CARTPOLE} --agent=a2c --schedule=pipelined", "one of trpo, ppo, impala"),
        (f"{CARTPOLE} --schedule=pipeline", "Did you mean 'pipelined'"),
        (f"{CARTPOLE} --actors.lag=4", "needs --schedule=pipelined"),
        (f"{CARTPOLE} --schedule=hogwild", "one of ppo, a3c, one_step_q"),
        (f"{CARTPOLE} --agent=ppo --workers=2", "workers needs --schedule=hogwild. Add"),
        (f"{CARTPOLE} --agent=dqn --hogwild.delay=2", "dqn has none"),
        (f"{CARTPOLE} --agent=a3c --devices=2", "Use --workers"),
        (f"{CARTPOLE} --agent=a3c --hogwild.device=gpu", "JAX has no GPU"),
        ("train --env=Pendulum-v1 --agent=sarsa", "needs Discrete actions"),
        (f"{CARTPOLE} --agent=dqn --agent.replay_size=10", "more than agent.replay_size"),
        (f"{CARTPOLE} --agent=dqn --agent.batch_size=33 --devices=2", "divide agent.batch_size"),
        ("train --env=Pong-v5 --agent=dqn --agent.replay_size=2000M", "Lower --agent.replay_size"),
        (f"{CARTPOLE} --agent=ppo --adapt=reward", "Use --agent=trpo"),
        (f"{CARTPOLE} --adapt.margin=0.05", "needs --adapt=reward"),
        (f"{CARTPOLE} --adapt=noise --adapt.largest=100", "more than adapt.largest"),
        (f"{CARTPOLE} --adapt=noise --env.num_envs=1", "compares environments"),
        (f"{CARTPOLE} --adapt=noise --adapt.largest=2000M", "GB of memory"),
        (f"{CARTPOLE} --actors.count=2", "does not apply to gymnax"),
        ("train --env=Pong-v5 --actors.count=3", "must divide env.num_envs"),
        ("train --env=Pong-v5 --actors.count=1 --devices=2", "must divide actors.count"),
        ("train --env=Pong-v5 --actors.device=spare --devices=4", "uses all 4"),
        (f"{CARTPOLE} --env.sticky_actions=0.25", "only to envpool's Atari"),
        (f"{CARTPOLE} --network.torso=nature_cnn", "needs images"),
        (f"{CARTPOLE} --network.hidden=1M,1M", "Lower --network.hidden"),
        (f"{CARTPOLE} --preset=mujocoo", "Did you mean 'mujoco'"),
        (f"{CARTPOLE} --config=absent.yaml", "cannot read the config absent.yaml"),
        (f"{CARTPOLE} --out=/dev/null/a", "cannot make the folder"),
        ("train --env=Pong-v5 --env.num_envs=1M --steps=1B", "GB of memory"),
        (f"{CARTPOLE} --network.hidden=", "[] for none"),
        (f"{CARTPOLE} --network.hidden=1,024", "such as 1024,64"),
        (f"{CARTPOLE} --out=~runs/a", "names no home folder"),
        (f"{CARTPOLE} --env.kwargs.gravty=1", "Did you mean 'gravity'"),
        ("train --env=Hopper-v5 --env.kwargs.frameskip=1", "Did you mean 'frame_skip'"),
        ("train --env=probes:Aim-v0 --env.kwargs.size=1", "unexpected keyword argument 'size'"),
        (f"{CARTPOLE} --env.kwargs=5", "takes names and values"),
        (f"{CARTPOLE} --env.kwargs.gravity=nan", "a finite number"),
        ("train --env=probes:Locks-v0 --env.action_mask --agent=sarsa", "are MultiDiscrete"),
        (f"{CARTPOLE} --agent=dqn --network.memory=gru", "Use --agent=n_step_q"),
        (f"{CARTPOLE} --network=nowhere:Net", "cannot import the network"),
        (f"{CARTPOLE} --network=os:getpid", "not a flax.linen.Module"),
        (f"{CARTPOLE} --network=flax.linen:Dense", "Check network.kwargs"),
        (f"{CARTPOLE} --network=flax.linen:BatchNorm", "use_running_average"),
        (f"{CARTPOLE} --network.kwargs.width=1", "needs --network"),
        (f"{CARTPOLE} --agent=probes:Aim", "Name an Algorithm"),
        (f"{SWEEP} --vary=agent.max_kl", "a setting and its values"),
        (f"{SWEEP} --vary=max_kl=1,2", "Did you mean 'agent.max_kl'"),
        (f"{SWEEP} --vary=agent.max_kl=.1,0", "must be above 0"),
        (f"{SWEEP} --vary=agent.max_kl=.1,1e-1", "one value twice"),
        (f"{SWEEP} --vary=agent.max_kl=uniform:1", "needs two ends"),
        (f"{SWEEP} --vary=agent.gamma=uniform:1:0", "the lower first"),
        (f"{SWEEP} --vary=agent.gamma=loguniform:0:1", "must lie above 0"),
        (f"{SWEEP} --vary=agent.gamma=0,1 --agent.gamma=1", "both set and varied"),
        (f"{SWEEP} --vary=agent.rollout_length=64,65", "rollout_length=65: agent.critic_mini"),
        (f"{SWEEP} --vary=agent.gamma=0,.5,1 --seeds=4000", "12,000 trials"),
        (f"{SWEEP} --seeds=2000M", "2,000,000,000 trials"),
        (f"{SWEEP} --samples=4", "needs a range"),
        (f"{SWEEP} --search=optuna", "nothing to choose"),
        (f"{SWEEP} --env.num_envs=1000M --agent.rollout_length=16", "GB of memory"),
        (f"{SWEEP} --agent=dqn --agent.replay_size=2G", "Lower --agent.replay_size"),
        (f"{SWEEP} --devices=8 --seeds=8", "JAX has 4"),
        ("sweep --resume=absent", "not a sweep folder"),
        ("report", "give the folders"),
        ("report .", "holds no run"),
        ("report . --out=a.pdf", "an .html file"),
        ("evaluate absent --video=a.txt", ".mp4 or a .gif"),
        ("train --resume=absent", "not a run folder"),
        ("train --resume=a --out=b", "Leave out --out"),
        ("evaluate absent", "not a run folder"),
        ("evaluate", "give one run folder"),
        ("list env", "Did you mean 'envs'"),
    ],
)
def test_one_line_says_what_is_wrong_and_nothing_is_written(
    command, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert run(command.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert list(tmp_path.iterdir()) == []


def test_help_shows_the_users_settings_and_not_absls(capsys):
    assert run(["train", "--help"]) == 0
    text = capsys.readouterr().out
    assert "--agent.max_kl=0.01" in text
    assert "logtostderr" not in text and "flagfile" not in text
    assert run(["train", "--agent=ppo", "--help"]) == 0
    text = capsys.readouterr().out
    assert "--agent.clip=0.2" in text and "--agent.max_kl" not in text


@pytest.mark.parametrize(
    ("topic", "line"),
    [
        ("agents", "trpo"),
        ("presets", "trpo/Pong"),
        ("envs", "CartPole-v1 gymnax, envpool, gymnasium"),
    ],
)
def test_list(topic, line, capsys):
    assert run(["list", topic]) == 0
    assert line in " ".join(capsys.readouterr().out.split())
