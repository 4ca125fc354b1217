"""What trials have to run on."""

from typing import NamedTuple

import jax
import psutil

from ....launch.machine import cores


class Machine(NamedTuple):
    cores: list[int]
    """One CPU number for each core that trials use: physical ones, as many as the quota covers."""
    physical_cores: int
    threads: int
    sockets: int
    quota: float | None
    accelerators: int

    @staticmethod
    def detect() -> "Machine":
        physical, quota = cores.physical_cores(), cores.cpu_quota()
        accelerators = 0 if jax.default_backend() == "cpu" else jax.local_device_count()
        counts = len(physical), cores.available_cores(), cores.sockets()
        return Machine(cores.usable_cores(), *counts, quota, accelerators)

    def others_load(self) -> float:
        """The cores' worth of work that goes on in the trials' cores, over a moment."""
        percents = psutil.cpu_percent(0.3, percpu=True)
        return sum(percents[core] for core in self.cores if core < len(percents)) / 100

    def describe(self) -> str:
        text = f"{self.physical_cores} physical core(s) on {self.sockets} socket(s)"
        if self.threads > self.physical_cores:
            text += f", whose {self.threads - self.physical_cores} hyperthreads are left idle"
        if len(self.cores) < self.physical_cores:
            text += f"; a CPU quota of {self.quota:g} leaves {len(self.cores)} to use"
        return text + (f"; {self.accelerators} accelerator(s)" if self.accelerators else "")
