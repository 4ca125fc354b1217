import re

import flax.linen as nn
import jax
import numpy as np
import pytest
from batches import assert_close

from shoal.agents import NetworkConfig, ppo, trpo
from shoal.agents.parts import convolution
from shoal.envs import Box, Discrete, InputError


@pytest.mark.parametrize(("size", "stride"), [(8, 4), (6, 3), (3, 2), (3, 1), (12, 2)])
def test_both_forms_of_convolution_have_the_same_values_and_gradients(x64, size, stride):
    rng = np.random.default_rng(0)
    images, kernel = rng.normal(size=(2, 17, 14, 4)), rng.normal(size=(size, size, 4, 5))

    def results(form):
        out, pull = jax.vjp(lambda *arrays: form(*arrays, stride), images, kernel)
        return out, pull(out)

    run = jax.jit(results, static_argnums=0)
    assert_close(run(convolution.by_patches), run(convolution.native), 1e-10)


@pytest.mark.parametrize(
    ("form", "height", "size", "stride"),
    [
        (convolution.by_patches, 11, 4, 2),
        (convolution.by_winograd, 15, 4, 2),  # Whole tiles, and a line that no window reaches.
        (convolution.by_winograd, 9, 3, 1),  # The last tile is padded.
        (convolution.by_winograd, 6, 6, 2),  # There is less than one tile.
    ],
)
def test_the_cpus_forms_give_the_native_values_and_derivatives(x64, form, height, size, stride):
    rng = np.random.default_rng(0)
    images, kernel = rng.normal(size=(3, height, 12, 8)), rng.normal(size=(size, size, 8, 5))

    def results(form):
        def both(*arrays):
            return form(*arrays, stride)

        out, pull = jax.vjp(both, images, kernel)
        in_kernel = jax.jvp(lambda kernel: both(images, kernel), (kernel,), (kernel[::-1],))
        in_images = jax.jvp(lambda images: both(images, kernel), (images,), (images[::-1],))
        mapped = jax.vmap(both)(np.stack([images, -images]), np.stack([kernel, kernel[::-1]]))
        return out, pull(out), in_kernel, in_images, mapped

    run = jax.jit(results, static_argnums=0)
    assert_close(run(form), run(convolution.native), 1e-10)


@pytest.mark.parametrize(
    ("side", "channels", "size", "stride"), [(20, 32, 4, 2), (9, 64, 3, 1)], ids=["second", "third"]
)
def test_the_nature_cnns_later_layers_keep_their_precision_in_float32(side, channels, size, stride):
    rng = np.random.default_rng(0)
    images = rng.uniform(size=(16, side, side, channels)).astype(np.float32)
    kernel = rng.normal(size=(size, size, channels, 64)).astype(np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(images, (size, size), (1, 2))
    exact = np.tensordot(
        windows[:, ::stride, ::stride], kernel.astype(float), ((4, 5, 3), (0, 1, 2))
    )
    with jax.default_matmul_precision("highest"):
        result = jax.jit(convolution.convolve, static_argnums=2)(images, kernel, stride)
    assert abs(result - exact).max() < 1e-5 * abs(exact).max()


@pytest.mark.parametrize("memory", ["none", "gru"])
@pytest.mark.parametrize("torso", ["nature_cnn", "resnet"])
def test_critic_width_scales_the_critics_layers_and_no_others(torso, memory):
    def widths(critic_width):
        network = NetworkConfig(torso, (512,), memory=memory, critic_width=critic_width)
        agent = trpo.make(Box((4, 84, 84), frames=True), Discrete(6), network=network)
        params = jax.eval_shape(agent.init, jax.random.key(0)).params
        leaves = jax.tree.leaves_with_path(params)
        return {jax.tree_util.keystr(path): leaf.shape[-1] for path, leaf in leaves}

    whole, half = widths(1.0), widths(0.5)
    layers = r"\['critic'\](\['torso'\])+\['(kernel_|bias_|Dense_)"
    assert half == {name: n // 2 if re.match(layers, name) else n for name, n in whole.items()}
    assert half != whole


def test_critic_width_is_refused_where_it_could_do_nothing():
    spaces, narrow = (Box((4,)), Discrete(2)), {"critic_width": 0.5}
    with pytest.raises(InputError, match="shares the policy's torso"):
        ppo.make(*spaces, ppo.Hyperparameters(shared_torso=True), NetworkConfig(**narrow))
    with pytest.raises(InputError, match="your own module"):
        trpo.make(*spaces, network=NetworkConfig(module=nn.Dense(7), **narrow))


@pytest.mark.parametrize("shape", [(4, 84, 84), (84, 84, 4)])
def test_the_nature_cnn_has_its_published_size(shape):
    agent = trpo.make(Box(shape, frames=True), Discrete(6), network=NetworkConfig(hidden=(512,)))
    params = jax.eval_shape(agent.init, jax.random.key(0)).params["policy"]
    layers = [(8 * 8 * 4, 32), (4 * 4 * 32, 64), (3 * 3 * 64, 64), (7 * 7 * 64, 512), (512, 6)]
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) == sum((i + 1) * o for i, o in layers)


def test_the_resnet_has_its_published_size():
    network = NetworkConfig("resnet", (256,), "relu")
    agent = trpo.make(Box((4, 84, 84), frames=True), Discrete(6), network=network)
    params = jax.eval_shape(agent.init, jax.random.key(0)).params["policy"]
    layers = [(9 * 4, 16), *[(9 * 16, 16)] * 4, (9 * 16, 32), *[(9 * 32, 32)] * 9]
    layers += [(11 * 11 * 32, 256), (256, 6)]
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) == sum((i + 1) * o for i, o in layers)


def test_pooling_equals_flaxs():
    images = np.random.default_rng(0).normal(-2, 1, (2, 7, 10, 3)).astype(np.float32)
    expected = nn.max_pool(images, (3, 3), (2, 2), "SAME")
    np.testing.assert_array_equal(jax.jit(convolution.max_pool)(images), expected)


def test_a_gaussian_policy_starts_with_the_given_share_of_its_half_range():
    agent = trpo.make(Box((4,)), Box((1,), 10, 14), network=NetworkConfig(log_std=-1.2))
    state = jax.jit(agent.init)(jax.random.key(0))
    _, policy, _ = agent.act(state, (), np.ones((1, 4)), None, greedy=True)
    assert np.exp(policy.log_std).item() == pytest.approx(2 * np.exp(-1.2))


def test_a_users_module_is_the_torso():
    agent = trpo.make(Box((4,)), Discrete(2), network=nn.Dense(7))
    params = jax.eval_shape(agent.init, jax.random.key(0)).params
    assert params["policy"]["torso"]["kernel"].shape == (4, 7)


@pytest.mark.parametrize("space", [Box((4,)), Box((4, 35, 35), frames=True)])
def test_a_cnn_that_does_not_fit_is_refused(space):
    with pytest.raises(InputError, match="at least 36 x 36"):
        trpo.make(space, Discrete(2), network=NetworkConfig("nature_cnn"))


@pytest.mark.parametrize(
    ("shape", "channels"),
    [((10, 10, 4), 4), ((10, 10, 10), 10), ((12, 8, 8), 12), ((3, 9, 7), 3), ((30, 2, 5), None)],
)
def test_the_channel_axis_is_found_and_thin_arrays_get_no_convolution(shape, channels):
    params = jax.eval_shape(trpo.make(Box(shape), Discrete(2)).init, jax.random.key(0)).params
    kernel = params["policy"]["torso"].get("kernel_0")
    assert (None if kernel is None else kernel.shape[2]) == channels


def test_bfloat16_keeps_float32_parameters_and_nearly_the_same_policy():
    space, policies = Box((2, 6, 6), frames=True), []
    frames = np.random.default_rng(0).integers(256, size=(4, *space.shape), dtype=np.uint8)
    for dtype in ("float32", "bfloat16"):
        agent = trpo.make(space, Discrete(3), network=NetworkConfig(hidden=(8,), dtype=dtype))
        state = jax.jit(agent.init)(jax.random.key(0))
        policies.append(
            jax.jit(agent.act, static_argnums=4)(state, (), frames, None, True)[1].logits
        )
        assert {leaf.dtype.name for leaf in jax.tree.leaves((state.params, policies))} == {
            "float32"
        }
    assert 0 < abs(policies[0] - policies[1]).max() < 0.03 * abs(policies[0]).max()


def test_vmapped_weights_are_each_keys_own_and_take_no_batched_qr():
    """Several of those at once can deadlock XLA's threads on a CPU."""
    agent, keys = trpo.make(Box((4,)), Discrete(2)), jax.random.split(jax.random.key(0), 3)
    traced = jax.jit(jax.vmap(agent.init)).trace(keys)
    shapes = re.findall(r"f32\[([\d,]+)\] = qr\[", str(traced.jaxpr))
    assert shapes and all(shape.count(",") == 1 for shape in shapes)
    last = jax.tree.map(lambda leaf: leaf[2], traced.lower().compile()(keys).params)
    assert_close(last, jax.jit(agent.init)(keys[2]).params, 1e-6)
