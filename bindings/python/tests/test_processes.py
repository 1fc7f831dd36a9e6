import copy
import io
import multiprocessing
import pickle
import subprocess
import sys

import pytest
import torch
from definition import SLOPES, alibi_bias, assert_close, attend, operands


def test_a_module_that_holds_a_kernel_is_copied_and_saved(alibi):
    module, file = torch.nn.Module(), io.BytesIO()
    module.kernel = alibi
    torch.save(module, file)
    file.seek(0)
    q, k, v = operands()
    for other in (copy.deepcopy(module), torch.load(file, weights_only=False)):
        assert_close(other.kernel(q, k, v, slopes=SLOPES), attend(q, k, v, alibi_bias())[0])


def test_a_spawned_worker_calls_a_kernel(alibi):
    q, k, v = operands()
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        out = pool.apply(alibi, (q, k, v), {"slopes": SLOPES})
    assert_close(out, attend(q, k, v, alibi_bias())[0])


def run(code, kernel):
    start = "import pickle, sys; saved = sys.stdin.buffer.read()\n"
    subprocess.run([sys.executable, "-c", start + code], input=pickle.dumps(kernel), check=True)


WITH_NUMPY = """
import numpy as np
kernel, x = pickle.loads(saved), np.ones((1, 1, 2, 64), np.float32)
np.testing.assert_allclose(kernel(x, x, x, slopes=x[0, 0, 0, :1]), x, rtol=1e-6)
assert sys.modules.get("torch") is None
"""

COMPILED = """
import torch
x = torch.ones(1, 1, 2, 64)
@torch.compile(fullgraph=True, backend="eager")
def call(x):
    return kernel(x, x, x, slopes=x[0, 0, 0, :1])
torch.testing.assert_close(call(x), x)
"""


@pytest.mark.parametrize(
    "code",
    ["sys.modules['torch'] = None" + WITH_NUMPY, WITH_NUMPY + COMPILED],
    ids=["none", "late"],
)
def test_needs_no_pytorch_until_the_program_imports_it(alibi, code):
    run(code, alibi)
