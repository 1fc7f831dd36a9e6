#include "backend/catalogue.hpp"
#include "backend/cpu.hpp"
#include "backend/subjects.hpp"

std::vector<heed::test::Subject> heed::test::cpu_variants() {
  return subjects_of<Cpu, variants::EveryVariant<float>>();
}
