"""Command line of the simulation: `python -m tests.simulation`."""

import argparse
import itertools
import math
import os
import sys
import time
from collections import deque
from concurrent.futures import ProcessPoolExecutor

from tests.simulation.profiles import PROFILES
from tests.simulation.results import SimulationResult, format_summary
from tests.simulation.runner import format_first_failure, run_episodes, trace_episode

_EPISODES_PER_BATCH = 5
_ACTIONS_PER_PROGRESS_LINE = 10_000


def _print_violations(result):
    for kind, seed, message in result.violations:
        print(f"seed {seed}: {kind}: {message}", flush=True)


def run_in_parallel(profile, min_action_count, first_seed, worker_count, deadline):
    """Run episodes until `min_action_count` or `deadline` is reached.

    Results are merged in seed order, so that they do not depend on `worker_count`.
    """
    result, reported_count = SimulationResult(), 0
    seed_batches = itertools.batched(itertools.count(first_seed), _EPISODES_PER_BATCH, strict=True)
    with ProcessPoolExecutor(worker_count) as pool:
        futures = deque()
        while result.action_count < min_action_count and time.monotonic() < deadline:
            while len(futures) < 2 * worker_count:
                futures.append(pool.submit(run_episodes, profile, next(seed_batches)))
            batch_result = futures.popleft().result()
            _print_violations(batch_result)
            result.merge(batch_result)
            if batch_result.count_violations("exception"):
                break
            if result.action_count >= reported_count + _ACTIONS_PER_PROGRESS_LINE:
                reported_count = result.action_count
                progress = f"{reported_count:,} actions, {len(result.violations)} violations"
                print(f"{profile.name}: {progress}", file=sys.stderr)
        pool.shutdown(cancel_futures=True)
    return result


def _parse_options():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation")
    parser.add_argument("--profile", choices=PROFILES, help="default: all profiles")
    parser.add_argument("--actions", type=int, default=200_000, help="action count per profile")
    parser.add_argument("--minutes", type=float, default=math.inf, help="time limit per profile")
    parser.add_argument("--seed", type=int, default=0, help="seed of the first episode")
    parser.add_argument("--workers", type=int, default=os.cpu_count(), help="process count")
    parser.add_argument("--replay", type=int, metavar="SEED", help="print one episode's trace")
    return parser.parse_args()


def main():
    options, passed = _parse_options(), True
    for profile in [PROFILES[options.profile]] if options.profile else PROFILES.values():
        started_at = time.monotonic()
        if options.replay is None:
            deadline = started_at + 60 * options.minutes
            result = run_in_parallel(
                profile, options.actions, options.seed, options.workers, deadline
            )
            passed &= result.self_wake_rate <= profile.max_self_wake_rate
            if result.violations:
                print(format_first_failure(profile, result))
        else:
            trace, result = trace_episode(profile, options.replay)
            print(*trace, sep="\n")
            _print_violations(result)
        print(format_summary(profile, result))
        print(f"  {time.monotonic() - started_at:.0f} s", flush=True)
        passed &= not result.violations
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
