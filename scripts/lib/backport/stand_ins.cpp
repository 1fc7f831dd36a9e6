// What Debian unstable's Kokkos takes from glibc 2.38 and libstdc++ 13, for systems with older
// ones.

#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <iostream>  // its static object starts the standard streams
#include <string>

/// C23's strtol, which differs only in reading the prefix 0b.
long c23_strtol(const char* text, char** end, int base) asm("__isoc23_strtol");
long c23_strtol(const char* text, char** end, int base) { return std::strtol(text, end, base); }

/// std::ios_base_library_init, which only makes its caller depend on the streams' library.
void init_streams() asm("_ZSt21ios_base_library_initv");
void init_streams() {}

/// std::string::_M_replace_cold. It replaces `removed` characters at `place`, which `tail` more
/// follow, with `added` from `source`, which may lie in the same string.
void replace_in_place(std::string*, char* place, std::size_t removed, const char* source, std::size_t added, std::size_t tail) asm(
    "_ZNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE15_M_replace_coldEPcmPKcmm");
void replace_in_place(std::string*, char* place, std::size_t removed, const char* source,
                      std::size_t added, std::size_t tail) {
  const std::string copy(source, added);
  std::memmove(place + added, place + removed, tail);
  copy.copy(place, added);
}
