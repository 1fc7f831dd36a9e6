"""Gives Heed and the peers their turns on each workload, and reports the best times."""

import json
import sys
from contextlib import ExitStack
from functools import partial

from . import device, options
from .contestants import Turn, heed_device, heed_turn, peers, share_cpus, start_peer

ROUNDS = 5

Times = dict[str, float]


def compare(workload: str) -> Times:
    """Return each contestant's fastest call. Turns alternate, so that drift affects all alike."""
    print(workload, file=sys.stderr)
    turns: dict[str, Turn] = {"heed": partial(heed_turn, workload)}
    with ExitStack() as workers:
        for peer in peers():
            if turn := workers.enter_context(start_peer(peer, workload)):
                turns[peer] = turn
        print(f"  timing {ROUNDS} rounds", file=sys.stderr)
        rounds = [{name: turn() for name, turn in turns.items()} for _ in range(ROUNDS)]
    return {name: round(min(times[name] for times in rounds), 3) for name in turns}


def print_table(results: dict[str, Times]) -> None:
    """Print the milliseconds, and how many times as fast as the fastest peer Heed is."""
    names = ["heed", *peers()]
    digits = 3 if device.on_gpu() else 2
    rows = [["ms", *names, "speed-up"]]
    for workload, times in results.items():
        speed_up = min(times[peer] for peer in peers() if peer in times) / times["heed"]
        cells = [f"{times[name]:.{digits}f}" if name in times else "-" for name in names]
        rows.append([workload, *cells, f"{speed_up:.2f}"])
    for first, *others in rows:
        print(f"{first:15}" + "".join(f"{cell:>13}" for cell in others))


def main() -> None:
    """Compare the workloads that the command line names."""
    asked = options.parse()
    share_cpus(asked.cpus)
    device.choose(heed_device())
    print("GPU, float16" if device.on_gpu() else f"threads: {len(asked.cpus)}", file=sys.stderr)
    results = {workload: compare(workload) for workload in asked.workloads}
    if asked.json:
        print(json.dumps([{"workload": name, "ms": times} for name, times in results.items()]))
    else:
        print_table(results)


if __name__ == "__main__":
    main()
