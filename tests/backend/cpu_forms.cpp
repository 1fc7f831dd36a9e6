#include "backend/catalogue.hpp"
#include "backend/cpu.hpp"
#include "backend/subjects.hpp"

std::vector<heed::test::Subject> heed::test::cpu_forms() {
  return subjects_of<Cpu, variants::EveryForm>();
}
