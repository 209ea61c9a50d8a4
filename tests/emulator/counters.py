"""What a launch would cost in memory traffic."""

from dataclasses import dataclass

SECTOR_BYTES = 32


@dataclass(frozen=True)
class Flow:
    """One block's loads, or stores, of one array. A request is one access by a whole warp."""

    block: int
    array: str
    """A parameter's name, or "shared+OFFSET"."""
    is_shared: bool
    is_store: bool
    requests: int
    bytes_used: int
    sectors: int
    worst_conflict: int
    widest_access: int


@dataclass(frozen=True)
class Traffic:
    """Totals over some flows. Figures that would hold of nothing raise, so a wrong selection cannot pass a test."""

    flows: tuple[Flow, ...]

    @property
    def requests(self):
        return sum(flow.requests for flow in self.flows)

    @property
    def bytes_used(self):
        return sum(flow.bytes_used for flow in self.flows if not flow.is_shared)

    @property
    def bytes_fetched(self):
        return SECTOR_BYTES * sum(flow.sectors for flow in self.flows)

    @property
    def efficiency(self):
        """The share of the global memory sectors moved that was wanted."""
        return self.bytes_used / self.bytes_fetched

    @property
    def worst_conflict(self):
        """The most turns that any shared memory bank took for one request: 1 is no conflict."""
        return max(flow.worst_conflict for flow in self.flows if flow.is_shared)

    @property
    def widest_access(self):
        return max(flow.widest_access for flow in self.flows)


@dataclass(frozen=True)
class LaunchRecord:
    kernel: str
    device: int
    blocks: int
    threads: int
    shared_bytes: int
    barriers: int
    shuffles: int
    flows: tuple[Flow, ...]

    def traffic(self, *, array=None, block=None, is_shared=None, is_store=None):
        """The flows that match every condition given."""
        wanted = {"array": array, "block": block, "is_shared": is_shared, "is_store": is_store}
        conditions = [(field, value) for field, value in wanted.items() if value is not None]
        return Traffic(
            tuple(flow for flow in self.flows if all(getattr(flow, field) == value for field, value in conditions))
        )
