"""What a Hogwild worker process runs: it builds the experiment from its settings, and works."""

import contextlib
import gc

from ...launch.schedules.hogwild.processes import Parent, serve


def work(parent: Parent) -> None:
    # Imported late, once the process has been pinned.
    gc.disable()
    from ...configs.schema import from_settings
    from ...launch.mesh import configure_cpu
    from ...launch.profiling.tracing import Trace
    from ...launch.rollouts.records import Stopped
    from ...launch.rollouts.stepped_from_host import on_host
    from ...launch.schedules.hogwild.reports import Notes
    from ...launch.schedules.hogwild.shared_memory import attach
    from ...launch.schedules.hogwild.worker import Assignment, Worker
    from ..experiment import Experiment

    configure_cpu(1)
    orders, job = parent.orders, Assignment(*parent.orders["job"])
    config, agent, env = experiment = Experiment.build(from_settings(orders["settings"]))
    shared = attach(orders["memory"], experiment.state_shapes(), job.workers)
    with contextlib.closing(Worker(agent, on_host(env), shared, config.hogwild, job)) as worker:
        worker.rehearse()
        gc.freeze()
        gc.enable()
        parent.wait_for_start()
        notes = Notes(job.num_envs, parent.send)
        trace = Trace(orders["trace"], range(5, 10))
        with contextlib.closing(notes), contextlib.closing(trace), contextlib.suppress(Stopped):
            worker.run(notes, parent.gone.is_set, trace.step)


if __name__ == "__main__":
    serve(work)
