"""Runs a folder's gpu-check as a user would."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass

# Fixtures of other tests in the same session change the compiler's flags.
ENVIRONMENT = dict(os.environ)


@dataclass
class Run:
    status: int
    tables: str
    results: dict

    def __getitem__(self, name):
        return next(x for x in self.results["parts"] if f"{x['kind']}/{x['name']}" == name)

    def statuses(self):
        return {f"{x['kind']}/{x['name']}": x["status"] for x in self.results["parts"]}


def command(folder, *arguments):
    return [sys.executable, folder / "gpu-check", "-o", folder / "results.json", *arguments]


def run(folder, *arguments, **environment):
    done = subprocess.run(
        command(folder, *arguments),
        stdout=subprocess.PIPE,
        text=True,
        env=ENVIRONMENT | environment,
        timeout=600,
    )
    return Run(done.returncode, done.stdout, json.loads((folder / "results.json").read_text()))
