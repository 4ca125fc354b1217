"""What a Hogwild worker process runs: it builds the experiment from its settings, and works."""

import gc
from contextlib import closing, suppress

from ...launch.hogwild import Parent, serve


def work(parent: Parent) -> None:
    # Imported late, once the process has been pinned.
    gc.disable()
    from ...configs import from_settings
    from ...envs import HangDetector, HostEnv
    from ...launch import Stopped, configure_cpu
    from ...launch.hogwild import Assignment, Reporter, Worker, attach
    from ...launch.profiling import Trace
    from ..experiment import Experiment

    configure_cpu(1)
    instructions, job = parent.instructions, Assignment(*parent.instructions["job"])
    experiment = Experiment.build(from_settings(instructions["settings"]))
    config, agent, env = experiment.config, experiment.agent, experiment.env
    shared = attach(instructions["memory"], experiment.state_shapes(), job.workers)

    def train() -> None:
        with closing(Worker(agent, env, shared, config.hogwild, job)) as worker:
            worker.warm_up()
            gc.freeze()
            gc.enable()
            parent.wait_for_start()
            reporter = Reporter(job.number, job.num_envs, parent.send)
            trace = Trace(instructions["trace"], range(5, 10))
            with closing(reporter), closing(trace), suppress(Stopped):
                worker.run(reporter, parent.gone.is_set, trace.step)

    (env.hangs if isinstance(env, HostEnv) else HangDetector()).run_and_poll(train)


if __name__ == "__main__":
    serve(work)
