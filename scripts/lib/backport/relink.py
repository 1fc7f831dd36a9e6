"""Usage: relink.py LIBRARY STAND_INS SYMBOL...

Makes a shared library take these versioned symbols from STAND_INS, a library in its own folder.
"""

import sys

import lief


def relink(path: str, stand_ins: str, names: list[str]) -> None:
    library = lief.ELF.parse(path)
    versions = set()
    for name in names:
        version = library.get_dynamic_symbol(name).symbol_version
        versions.add(version.symbol_version_auxiliary.name)
        version.as_global()
    for requirement in library.symbols_version_requirement:
        for unused in versions:
            requirement.remove_aux_requirement(unused)
    library.add_library(stand_ins)
    library.add(lief.ELF.DynamicEntryRunPath("$ORIGIN"))
    library.write(path)


if __name__ == "__main__":
    relink(sys.argv[1], sys.argv[2], sys.argv[3:])
