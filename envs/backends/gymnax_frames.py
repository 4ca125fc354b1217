"""Pictures of gymnax's environments, which have no one way to draw themselves."""

from collections.abc import Callable
from typing import Any

import numpy as np

Painter = Callable[[Any, Any], np.ndarray]
"""(an environment's state, its observation) -> a [height, width, 3] picture"""

_CLASSIC = ("Acrobot", "CartPole", "MountainCar", "MountainCarContinuous", "Pendulum")


def painter(env: Any, params: Any) -> Painter | None:
    if hasattr(env, "render"):
        return lambda state, _: _as_array(env.render(state, params))
    if env.name.endswith("-MinAtar"):
        return lambda _, observation: _by_channel(observation)
    if env.name.rpartition("-v")[0] in _CLASSIC:
        return lambda state, _: _through_gymnasium(env.name, state, params)
    return None


def _as_array(drawn: Any) -> np.ndarray:
    """gymnax's own `render` methods give a Matplotlib figure and its axes, or an image on one."""
    figure = drawn[0] if isinstance(drawn, tuple) else drawn
    if not hasattr(figure, "get_figure"):
        return np.asarray(figure)
    figure = figure.get_figure()
    from matplotlib import pyplot
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    pyplot.close(figure)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3]


def _by_channel(observation: np.ndarray) -> np.ndarray:
    """Each cell in the colour of its last channel that is set."""
    from matplotlib import colormaps

    channels = np.arange(observation.shape[-1])
    colours = np.vstack([np.zeros(3), colormaps["tab10"](channels % 10)[:, :3]])
    return colours[((observation > 0) * (channels + 1)).max(-1)]


def _through_gymnasium(name: str, state: Any, params: Any) -> np.ndarray:
    from gymnax.visualize.vis_gym import render_gym_frame

    return render_gym_frame(name, state, params)
