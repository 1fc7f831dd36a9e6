#include "heed/detail/core/device_fault.hpp"

#include <atomic>
#include <cstdio>
#include <string>

#include "heed/detail/core/launch/capture.hpp"
#include "heed/dsl/error.hpp"

namespace heed::detail {
namespace {

constexpr const char* fault_slot_label = "heed::faults";

std::string cause_text(const DeviceFault& fault) {
  const char* const name = fault.culprit.name;
  const std::string sequence = concatenate({"batch item ", fault.batch});
  const std::string range = concatenate({", expected ", fault.least, " to ", fault.most});
  const std::string pair = concatenate({" at batch ", fault.batch, ", head ", fault.head,
                                        ", q_pos ", fault.q_pos, ", k_pos ", fault.k_pos});
  switch (fault.cause) {
    case DeviceFault::Cause::setting:
      return concatenate({name, " is ", fault.found, " for ", sequence, range});
    case DeviceFault::Cause::page:
      return concatenate({name, " has ", fault.found, " at entry ", fault.place, " for ", sequence,
                          range, ", a page of the pool"});
    case DeviceFault::Cause::shared_slot:
      return concatenate({name, " gives key ", fault.place, " of ", sequence,
                          " the same slot as a new row of batch item ", fault.found,
                          ", expected a slot of its own"});
    case DeviceFault::Cause::position:
      return concatenate({name, " gets position ", fault.found, " for row ", fault.place, " of ",
                          sequence, range});
    case DeviceFault::Cause::index:
      return concatenate({"lookup reads index ", fault.found, " on axis ", fault.place, " of ",
                          name, range, ",", pair});
    case DeviceFault::Cause::list:
      return concatenate({name, " has ", fault.found, " at batch ", fault.batch, ", head ",
                          fault.head, ", query ", fault.place, ", expected less than ",
                          fault.most + 1});
    case DeviceFault::Cause::overflow:
      break;
  }
  return concatenate({"the result of '", name, "' does not fit in ", fault.place, " bits", pair,
                      ", expected no overflow; widen an operand or clamp it"});
}

std::string fault_text(const DeviceFault& fault) {
  return error_text(fault.culprit.stage,
                    {cause_text(fault),
                     ". The device found this in an earlier call, whose results are not valid"});
}

}  // namespace

FaultSlot* FaultLog::slot() {
  if (!slot_) {
    [[maybe_unused]] const RelaxedCapture relaxed;
    void* const memory =
        Kokkos::SharedHostPinnedSpace().allocate(fault_slot_label, sizeof(FaultSlot));
    slot_.reset(new (memory) FaultSlot);
  }
  return slot_.get();
}

void FaultLog::throw_if_reported() {
  if (!slot_) return;
  const std::atomic_ref state(slot_->state_);
  if (state.load() != FaultSlot::full) return;
  const DeviceFault fault = slot_->fault_;
  state.store(FaultSlot::empty);
  throw Error(fault_text(fault));
}

void FaultLog::Release::operator()(FaultSlot* slot) const {
  Kokkos::fence(fault_slot_label);
  if (slot->state_ == FaultSlot::full)
    std::fprintf(stderr, "%s\n", fault_text(slot->fault_).c_str());
  Kokkos::SharedHostPinnedSpace().deallocate(fault_slot_label, slot, sizeof(FaultSlot));
}

}  // namespace heed::detail
