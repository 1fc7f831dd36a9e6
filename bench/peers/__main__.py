"""Gives Heed and the peers their turns on each workload, and reports the best times."""

import json
import sys
from contextlib import ExitStack
from functools import partial

from . import options
from .contestants import heed_device, heed_turn, peers, share_cpus, start_peer
from .table import figure, table
from .turns import ROUNDS, Turn, take_turns

Times = dict[str, float]


def compare(workload: str, device: str, type_name: str) -> Times:
    """Return each contestant's fastest call."""
    print(workload, file=sys.stderr)
    turns: dict[str, Turn] = {"heed": partial(heed_turn, workload, type_name)}
    with ExitStack() as workers:
        for peer in peers(device):
            if turn := workers.enter_context(start_peer(peer, workload, device, type_name)):
                turns[peer] = turn
        print(f"  timing {ROUNDS} rounds", file=sys.stderr)
        return {name: round(min(times), 3) for name, times in take_turns(turns).items()}


def print_table(results: dict[str, Times], device: str, type_name: str) -> None:
    """Print the milliseconds, and how many times as fast as the fastest peer Heed is."""
    names = ["heed", *peers(device)]
    rows = [[f"{type_name}, ms", *names, "speed-up"]]
    for workload, times in results.items():
        others = [ms / times["heed"] for name, ms in times.items() if name != "heed"]
        cells = [figure(times.get(name), 2 if device == "cpu" else 3) for name in names]
        rows.append([workload, *cells, figure(min(others, default=None), 2)])
    print(table(rows))


def main() -> None:
    """Compare the workloads that the command line names."""
    asked = options.parse()
    share_cpus(asked.cpus)
    device = heed_device()
    if device != "cpu" and asked.type == "float":
        sys.exit("compare: on a GPU the type is float16, which is the default, or bfloat16")
    type_name = asked.type or ("float" if device == "cpu" else "float16")
    place = f"threads: {len(asked.cpus)}" if device == "cpu" else "GPU"
    print(f"{place}, {type_name}", file=sys.stderr)
    results = {workload: compare(workload, device, type_name) for workload in asked.workloads}
    if asked.json:
        entries = [{"workload": name, "type": type_name, "ms": ms} for name, ms in results.items()]
        print(json.dumps(entries))
    else:
        print_table(results, device, type_name)


if __name__ == "__main__":
    main()
