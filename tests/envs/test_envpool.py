import numpy as np
from running import play

from shoal.launch.rollouts.episodes import finish_episodes
from shoal.launch.rollouts.records import Scores

ACTIONS = np.random.default_rng(0).integers(6, size=1500)


def test_rows_keep_their_environment_when_threads_finish_out_of_order():
    def torque(step):
        return np.sin([step, 2 * step, 3 * step])

    _, steps = play("Hopper-v5", 60, torque, seeds=range(8), threads=4)
    assert steps.observation.dtype == np.float32
    for seed in (0, 5, 7):
        _, alone = play("Hopper-v5", 60, torque, seeds=[seed])
        np.testing.assert_array_equal(steps.observation[:, seed], alone.observation[:, 0])


def test_lives_and_clipped_rewards_are_for_learning_and_whole_games_for_reporting():
    _, steps = play("SpaceInvaders-v5", 1500, ACTIONS.__getitem__, seeds=[1], frame_size=42)
    assert steps.observation.shape[2:] == (4, 42, 42)
    assert steps.observation.dtype == np.uint8
    end = steps.finished[:, 0].argmax() + 1
    assert steps.terminated[:end].sum() == 3, "the game has three lives"
    assert steps.reward.max() == 1
    _, returns = finish_episodes(np.zeros(1), Scores(steps.score, steps.finished, steps.valid))
    assert returns[0] == steps.score[:end].sum() >= 5 * steps.reward[:end].sum() > 0


def test_a_time_limit_ends_the_game_and_not_only_the_life():
    _, steps = play("SpaceInvaders-v5", 130, ACTIONS.__getitem__, seeds=[1], max_episode_steps=60)
    assert steps.finished[:, 0].nonzero()[0].tolist() == [59, 120]
    np.testing.assert_array_equal(steps.finished, steps.truncated)


def test_lives_and_clipping_can_be_turned_off():
    plain = {"episodic_life": False, "clip_rewards": False, "frame_size": 8}
    _, steps = play("SpaceInvaders-v5", 700, ACTIONS.__getitem__, seeds=[1], **plain)
    np.testing.assert_array_equal(steps.terminated, steps.finished)
    np.testing.assert_array_equal(steps.reward, steps.score)
    assert steps.reward.max() >= 5


def test_wholly_sticky_actions_leave_the_player_no_say():
    def frames(action, sticky):
        return play("Pong-v5", 30, lambda _: action, [1], sticky_actions=sticky)[1].observation

    assert (frames(2, 1.0) == frames(3, 1.0)).all()
    assert (frames(2, 0.0) != frames(3, 0.0)).any()
