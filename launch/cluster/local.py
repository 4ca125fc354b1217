"""Ranks on this machine, which talk over loopback."""

from .addresses import LOOPBACK, free_address
from .jobs import JobRequest, RankExit, RankProcess, exit_of


class LocalJob:
    def __init__(self, request: JobRequest) -> None:
        coordinator = str(free_address(LOOPBACK))
        self._ranks: list[RankProcess] = []
        try:
            self._ranks.extend(RankProcess(request, r, coordinator) for r in range(request.size))
        except BaseException:
            self.close()
            raise

    def poll(self) -> RankExit | None:
        return exit_of([rank.status() for rank in self._ranks])

    def interrupt(self) -> None:
        for rank in self._ranks:
            rank.interrupt()

    def close(self) -> None:
        for rank in reversed(self._ranks):  # Rank 0's end would fill the others' logs with aborts.
            rank.close()
