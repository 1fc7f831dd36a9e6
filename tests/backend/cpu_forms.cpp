#include "backend/catalogue.hpp"
#include "backend/cpu.hpp"
#include "backend/subjects.hpp"

namespace heed::test {
namespace {

[[maybe_unused]] const bool added_cpu_forms = add_subjects(subjects_of<Cpu, variants::EveryForm>());

}  // namespace
}  // namespace heed::test
