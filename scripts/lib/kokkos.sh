# Kokkos for Debian stable, whose own is too old: Debian unstable's, unpacked into a private prefix.
# shellcheck shell=bash

source "$(dirname "${BASH_SOURCE[0]}")/apt.sh"

# repair_cmake_files LIBDIR: Debian's name an absolute include path, and archives that it omits.
repair_cmake_files() {
  local libdir=$1 archive
  # shellcheck disable=SC2016
  sed -i 's|"/usr/include/kokkos"|"${_IMPORT_PREFIX}/include/kokkos"|' \
    "$libdir/cmake/Kokkos/KokkosTargets.cmake"
  for archive in "$libdir"/libkokkos{algorithms,simd}.a; do
    [[ -f $archive ]] || printf '!<arch>\n' >"$archive"
  done
}

backport=$root/scripts/lib/backport

# missing_symbols LIBRARY: prints those that it takes from newer libraries than this system's.
missing_symbols() {
  local version
  LC_ALL=C ldd "$1" 2>&1 | sed -n "s/.*version \`\(.*\)' not found (required by .*/\1/p" |
    while read -r version; do
      nm --dynamic --undefined-only --format=just-symbols "$1" | sed -n "s/@$version\$//p"
    done
}

# backport_libraries LIBDIR: makes Kokkos's libraries load with this system's C and C++ libraries,
# by giving them stand-ins for the few functions that those lack.
backport_libraries() {
  local library symbols unknown stand_ins=$1/libkokkos-stand-ins.so
  for library in "$1"/libkokkos*.so.*; do
    [[ ! -L $library ]] || continue
    mapfile -t symbols < <(missing_symbols "$library")
    ((${#symbols[@]} > 0)) || continue
    if [[ ! -f $stand_ins ]]; then
      # shellcheck disable=SC2086 # CXX may hold options
      quietly ${CXX:-c++} -std=c++20 -O2 -shared -fPIC "$backport/stand_ins.cpp" -o "$stand_ins"
      make_venv venv 'lief>=0.16,<2'
    fi
    unknown=$(comm -23 <(printf '%s\n' "${symbols[@]}" | sort) \
      <(nm --dynamic --defined-only --format=just-symbols "$stand_ins" | sort) | c++filt)
    [[ -z $unknown ]] || die "Debian unstable's Kokkos needs functions that this system lacks, and" \
      "that have no stand-in in $backport/stand_ins.cpp: $unknown"
    quietly venv/bin/python "$backport/relink.py" "$library" "${stand_ins##*/}" "${symbols[@]}"
  done
}

# Changes whenever the way of making the prefix does.
kokkos_recipe() { cat "$root/scripts/lib/kokkos.sh" "$backport"/{stand_ins.cpp,relink.py} | cksum; }

unpack_kokkos() {
  local architecture runtime libdir
  say "unpacking Debian unstable's Kokkos into .deps/kokkos"
  architecture=$(dpkg --print-architecture)
  open_archive "$architecture" sid
  runtime=$(package_field libkokkos-dev/sid Depends | grep -o 'libkokkos[0-9][^ ,]*') ||
    die "Debian unstable has no libkokkos-dev for $architecture"
  unpack libkokkos-dev/sid "$runtime/sid"
  libdir=$(dirname usr/lib/*/libkokkoscore.so)
  repair_cmake_files "$libdir"
  backport_libraries "$libdir"
  kokkos_recipe >usr/recipe
  mv usr result
}
