"""Checks and times attention, Heed's and its peers', for `scripts/compare` and `scripts/gpu-check`.

A `problem` holds the tensors of one of the `workloads`. Each library (`sdpa`, `flex`, `ort`,
`vino`, `flash`, `generated`) lists its ways to solve one. Their `passes` are held against the
`reference`, and then timed by the `clock`, in `turns`. `scripts/compare` starts `__main__`.
"""
