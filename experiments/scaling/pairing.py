"""Cancelling a machine's drift, by setting each timing against the base trial's at that moment."""

import statistics
from collections.abc import Mapping

import numpy as np

from .measuring.plan import BASE, Trial
from .measuring.trials import Sample

Samples = Mapping[Trial, list[Sample]]


def without_drift(samples: Samples) -> dict[Trial, list[Sample]]:
    """Each sample as it would have been if the base trial had always run at its median speed.

    The machine's speed between two timings of the base is interpolated.
    """
    moments = [sample.moment for sample in samples[BASE]]
    speeds = [sample.steps_per_second for sample in samples[BASE]]
    usual = statistics.median(speeds)

    def corrected(sample: Sample) -> Sample:
        pace = float(np.exp(np.interp(sample.moment, moments, np.log(speeds)))) / usual
        return sample._replace(
            steps_per_second=sample.steps_per_second / pace,
            phases={name: pace * seconds for name, seconds in sample.phases.items()},
            rollout_deviation=pace * sample.rollout_deviation,
        )

    return {trial: [*map(corrected, repeats)] for trial, repeats in samples.items()}
