// Without a GPU, the CPU stands for the card, with just enough pipelines for every law to run.

#include "backend/catalogue.hpp"
#include "backend/cpu.hpp"
#include "backend/subjects.hpp"

namespace heed::test {
namespace {

[[maybe_unused]] const bool added_host =
    add_subjects(subjects_of<Cpu, AllIn<float, variants::Dense, variants::CausalAlibi>>());

}  // namespace
}  // namespace heed::test
