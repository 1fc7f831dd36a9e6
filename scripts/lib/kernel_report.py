"""Prints what each kernel uses, from the files that scripts/gpu-compile leaves.

Each STEM is NAME.ARCHITECTURE, and stands for STEM.sass with ptxas's STEM.log, or for STEM.s.
"""

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sass_loop import Loop, consumer_loop

LEGEND = """\
line: where the kernel starts in the assembly. registers: a lane's, accumulators included.
spills, stack: a lane's bytes. scratch: a team's bytes. matrix: instructions in the kernel's text.
On Hopper, registers is the average that the producer and consumer warps share out.
parked: AMD's scalar registers kept in lanes of a vector register, which touches no memory.
loop: the instructions of a Hopper consumer for one full tile in which no row max rises."""

ELEMENTS = {"Binary16": "float16", "Brain16": "bfloat16"}
ENTRIES = ("TeamEntry", "cuda_entry")
ROLES = {
    "PrefillKernel": "prefill",
    "Sm90PrefillKernel": "prefill",
    "MatrixKernel": "matrix",
    "DecodeKernel": "decode",
    "GatherQueryGradientKernel": "d_q",
    "RedoKernel": "redo",
    "QueryGradientKernel": "d_q",
    "KeyGradientKernel": "d_kv",
    "Sm90BackwardKernel": "backward",
}
# The most instructions in a Hopper consumer's loop at head dim 128, by tests/gpu_compile's variant.
LOOP_LIMITS = {"Plain": 480, "Causal": 480, "Alibi": 620, "SoftCapped": 620}
PATTERNS = ("For", "ForMDRange", "Reduce", "Scan")


@dataclass(frozen=True)
class Kernel:
    """What the compiler made of one kernel."""

    name: str
    line: int
    registers: int
    spills: int
    parked: int
    stack: int
    static_scratch: int
    matrix: int
    multiplications: int  # a lane's share of those in the matrix instructions
    exponentials: int
    serialised: bool = False
    shares_registers: bool = False
    consumer: Loop | None = None

    @property
    def mma(self) -> tuple[str, str, int] | None:
        """The MMA traits, element type and head dim, if this is the attention kernel."""
        if arguments := template_arguments(self.name, "heed::detail::gpu::Tf32Mma"):
            return "tf32", "float", number(r"(\d+)\D*$", arguments[1])
        for mma in ("Sm80", "Sm90", "Sm90Backward", "Cdna", "Portable"):
            if arguments := template_arguments(self.name, f"heed::detail::gpu::{mma}Mma"):
                element = next((v for k, v in ELEMENTS.items() if k in arguments[1]), arguments[1])
                return (
                    mma.lower().removesuffix("backward"),
                    element,
                    number(r"(\d+)\D*$", arguments[2]),
                )
        return None

    @property
    def role(self) -> str:
        """What an attention kernel is for."""
        return next(role for name, role in ROLES.items() if f"gpu::{name}<" in self.name)

    @property
    def variant(self) -> str:
        """The name that tests/gpu_compile/kernels.hpp gives the kernel, if any."""
        arguments = template_arguments(self.name, "heed::test::Named")
        return arguments[0].rpartition("::")[2] if arguments else ""

    @property
    def loop(self) -> int | str:
        """The length of a consumer's loop, for the table."""
        return self.consumer.instructions if self.consumer else ""

    @property
    def scratch(self) -> int:
        """The static scratch, plus what the launch asks for, which its type holds."""
        found = (template_arguments(self.name, f"heed::detail::gpu::{name}") for name in ENTRIES)
        launch = max(found, key=len)
        return self.static_scratch + (number(r"(\d+)\D*$", launch[-1]) if launch else 0)

    @property
    def title(self) -> str:
        """A short name: an attention kernel's MMA traits, or the function that holds the body."""
        if self.mma:
            return "{} {}: {} {} {}".format(self.variant, self.role, *self.mma).strip()
        if "gpu::CombineKernel<" in self.name:
            return "combine"
        drivers = (f"Kokkos::Impl::Parallel{kind}" for kind in PATTERNS)
        functors = (template_arguments(self.name, driver) for driver in drivers)
        name = next((arguments[0] for arguments in functors if arguments), self.name)
        if tag := template_arguments(name, "__nv_dl_tag"):  # how nvcc names a lambda
            name = tag[1].lstrip("&(")
        name = name.replace("(anonymous namespace)::", "")
        while (shorter := re.sub(r"<[^<>]*>", "", name)) != name:
            name = shorter
        return name.split("(")[0].split()[-1].removeprefix("heed::detail::").rstrip(")")

    @property
    def is_tuned(self) -> bool:
        """Whether it must run on matrix cores and, in 16 bits, keep everything in registers."""
        mma = self.mma
        return mma is not None and (mma[1] in ELEMENTS.values() or mma[0] == "tf32")


def template_arguments(name: str, template: str) -> list[str]:
    """Return the arguments of the first `template<...>` in a demangled name, or none."""
    _, _, rest = name.partition(f"{template}<")
    arguments, depth = [""], 0
    for character in rest:
        depth += (character in "<({") - (character in ">)}")
        if depth < 0:
            return [argument.strip() for argument in arguments]
        if character == "," and depth == 0:
            arguments.append("")
        else:
            arguments[-1] += character
    return []


def number(pattern: str, text: str, default: int | None = None) -> int:
    """Return the number that `pattern` captures. Only with a default may it be absent."""
    if match := re.search(pattern, text):
        return int(match[1])
    if default is None:
        sys.exit(f"gpu-compile: the compiler's output has no '{pattern}'")
    return default


def demangle(symbol: str) -> str:
    """Return the C++ name of a symbol."""
    return subprocess.check_output(["llvm-cxxfilt-19"], input=symbol, text=True).strip()


def find_code(assembly: str, label: str, end: str) -> tuple[int, str]:
    """Return the line of `label`, and the text from there up to `end` or the end of the file."""
    start = assembly.index(f"\n{label}:") + 1
    return assembly.count("\n", 0, start) + 1, assembly[start:].partition(end)[0]


def nvidia_kernels(assembly: str, log: str) -> Iterator[Kernel]:
    """Read SASS, and what `ptxas -v` said."""
    for entry in log.split("Compiling entry function '")[1:]:
        symbol = entry.partition("'")[0]
        line, code = find_code(assembly, f".text.{symbol}", "\t.section")
        yield Kernel(
            demangle(symbol),
            line,
            registers=number(r"Used (\d+) registers", entry),
            spills=sum(map(int, re.findall(r"(\d+) bytes spill stores", entry))),
            parked=0,
            stack=number(r"(\d+) bytes stack frame", entry),
            static_scratch=number(r"(\d+) bytes smem", entry, default=0),
            matrix=len(re.findall(r"\b[HD]G?MMA\.", code)),
            multiplications=64 * code.count("HMMA.16816")
            + sum(8 * int(n) for n in re.findall(r"HGMMA\.64x(\d+)x16", code)),
            exponentials=code.count("MUFU.EX2"),
            serialised=bool(re.search(rf"are serialized.*'{symbol}'", log)),
            shares_registers="USETMAXREG" in code,
            consumer=consumer_loop(code),
        )


def amd_kernels(assembly: str) -> Iterator[Kernel]:
    """Read AMD's assembly, which ends with a record for each kernel."""
    records = assembly.partition("\namdhsa.kernels:")[2].partition("\namdhsa.")[0]
    for record in records.split("\n  - ")[1:]:
        symbol = re.findall(r"\.symbol: +(\S+)\.kd", record)[0]
        line, code = find_code(assembly, symbol, "\n.Lfunc_end")
        yield Kernel(
            demangle(symbol),
            line,
            registers=number(r"\.vgpr_count: +(\d+)", record),
            spills=4 * number(r"\.vgpr_spill_count: +(\d+)", record),
            parked=number(r"\.sgpr_spill_count: +(\d+)", record),
            stack=number(r"\.private_segment_fixed_size: +(\d+)", record),
            static_scratch=number(r"\.group_segment_fixed_size: +(\d+)", record),
            matrix=code.count("\tv_mfma_"),
            multiplications=64 * code.count("\tv_mfma_"),
            exponentials=code.count("\tv_exp_f32"),
        )


def read_kernels(stem: str) -> list[Kernel]:
    """Return the kernels of one file for one architecture."""
    if (sass := Path(f"{stem}.sass")).exists():
        kernels = nvidia_kernels(sass.read_text(), Path(f"{stem}.log").read_text())
    else:
        kernels = amd_kernels(Path(f"{stem}.s").read_text())
    return sorted(kernels, key=lambda kernel: (kernel.mma is None, kernel.title, kernel.line))


def print_table(heading: str, kernels: list[Kernel]) -> None:
    """Print a row for each kernel."""
    columns = ("line", "registers", "spills", "parked", "stack", "scratch", "matrix", "loop")
    print(f"{heading:44}" + "".join(f"{column:>10}" for column in columns))
    for kernel in kernels:
        cells = (f"{getattr(kernel, column):10}" for column in columns)
        print(f"  {kernel.title[-42:]:42}" + "".join(cells))
    print()


def faults_of(kernel: Kernel) -> Iterator[str]:
    """Say what is wrong with one tuned kernel."""
    if not kernel.matrix:
        yield "has no matrix instruction"
    if kernel.mma is None or kernel.mma[0] == "tf32":
        return
    if kernel.serialised:
        yield "waits after each wgmma"
    if kernel.spills:
        yield f"spills {kernel.spills} bytes"
    elif kernel.stack:
        yield f"has a stack frame of {kernel.stack} bytes"
    form, _, head_dim = kernel.mma
    # At head dim 256 dK and dV have a kernel each. AMD has no tanh, and takes exponentials for it.
    has_tanh = form == "cdna" and kernel.variant == "SoftCapped"
    if kernel.role == "backward" or (kernel.role == "d_kv" and head_dim <= 128 and not has_tanh):
        products = kernel.multiplications / max(kernel.exponentials, 1) / head_dim
        if products != (expected := 5 if form == "sm90" else 4):
            yield f"has {products:g} products for each exponential, expected {expected}"
    if form != "sm90" or kernel.role == "redo":
        return
    # With any other count, the consumers would wait for ever for their registers.
    registers = 128 if (kernel.role, head_dim) == ("prefill", 64) else 168
    if kernel.registers != registers or not kernel.shares_registers:
        yield "cannot share out its registers"
    if kernel.role == "backward":
        return
    if kernel.consumer is None:
        yield "has no loop in which a softmax runs under a product"
        return
    loop = kernel.consumer
    if loop.hidden_exponentials < 0.75 * loop.exponentials:
        yield f"waits for P V after {loop.hidden_exponentials} of {loop.exponentials} exponentials"
    limit = LOOP_LIMITS.get(kernel.variant) if head_dim == 128 else None
    if limit and loop.instructions > limit:
        yield f"has {loop.instructions} instructions in its loop, expected at most {limit}"


def faults(listings: dict[str, list[Kernel]]) -> Iterator[str]:
    """Say what is wrong with the tuned kernels, of which each architecture must have some."""
    has_tuned: dict[str, bool] = {}
    for heading, kernels in listings.items():
        tuned = [kernel for kernel in kernels if kernel.is_tuned]
        architecture = heading.rpartition(".")[2]
        has_tuned[architecture] = has_tuned.get(architecture, False) or bool(tuned)
        for kernel in tuned:
            place = f"{heading}, line {kernel.line} ({kernel.title})"
            yield from (f"{place} {fault}" for fault in faults_of(kernel))
    for architecture, found in has_tuned.items():
        if not found:
            yield f"{architecture} has no 16-bit kernel"


def main() -> None:
    """Print the tables; with --check, fail on any fault."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    parser.add_argument("stems", nargs="+", metavar="STEM")
    arguments = parser.parse_args()

    listings = {Path(stem).name: read_kernels(stem) for stem in arguments.stems}
    for heading, kernels in listings.items():
        print_table(heading, kernels)
    print(LEGEND, flush=True)
    if arguments.check and (found := list(faults(listings))):
        sys.exit("\n".join(f"gpu-compile: {fault}" for fault in found))


if __name__ == "__main__":
    main()
