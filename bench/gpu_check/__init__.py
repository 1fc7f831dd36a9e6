"""The programs behind `scripts/gpu-check`.

`build` makes the folder that goes to the card. There `driver` gives `parts` to the `schedule`,
which runs each as a `process`, and `report` prints the tables. A workload's process is a `worker`,
the only module that needs PyTorch, and its times are held against the `targets`.
"""
