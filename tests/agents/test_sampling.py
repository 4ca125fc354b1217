import jax
import numpy as np

from shoal.agents.parts.sampling import minibatch_rows, strided_rows


def test_each_epoch_holds_every_row_once_and_each_minibatch_shares_out_the_envs():
    rows = np.asarray(minibatch_rows(jax.random.key(0), (12, 4), 2, 3, None))
    first, second = rows.reshape(2, 48)
    assert sorted(first) == sorted(second) == list(range(48))
    assert list(first) != list(second)
    assert all(np.bincount(minibatch % 4).tolist() == [4] * 4 for minibatch in rows)


def test_the_subsample_has_distinct_rows_from_every_env():
    rows = np.asarray(strided_rows(jax.random.key(0), (13, 4), 5, None))
    assert len(set(rows)) == 12
    assert np.bincount(rows % 4).tolist() == [3] * 4
