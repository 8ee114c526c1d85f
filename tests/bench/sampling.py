"""Interleaves the samples of two implementations, so that background load affects both equally."""

import time
from collections.abc import Callable, Iterable
from statistics import median
from typing import NamedTuple


class Comparison(NamedTuple):
    """The median measurements of Forgewake (`ours`) and of a reference implementation (`peer`)."""

    ours: float
    peer: float

    @classmethod
    def from_samples(
        cls, our_samples: Iterable[float], peer_samples: Iterable[float]
    ) -> Comparison:
        return cls(median(our_samples), median(peer_samples))

    @property
    def ratio(self) -> float:
        return self.ours / self.peer


def collect_samples[T](
    sample_ours: Callable[[], T], sample_peer: Callable[[], T], sample_count: int, warmup_count: int
) -> tuple[list[T], list[T]]:
    """Return `sample_count` results of each sampler, after discarding `warmup_count` results."""
    pairs = [(sample_ours(), sample_peer()) for _ in range(warmup_count + sample_count)]
    del pairs[:warmup_count]
    return [ours for ours, _ in pairs], [peer for _, peer in pairs]


def measure_elapsed_ms(function: Callable[..., object], *args: object, **kwargs: object) -> float:
    started_at = time.perf_counter()
    function(*args, **kwargs)
    return (time.perf_counter() - started_at) * 1000
