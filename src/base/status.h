#pragma once

namespace sprat {

// How a kernel ended. Only faults that depend on data can arise while running.
enum class Status { ok, index_out_of_range, division_by_zero };

constexpr const char* describe(Status status) {
  switch (status) {
    case Status::index_out_of_range:
      return "an index that comes from the input is out of range";
    case Status::division_by_zero:
      return "an integer is divided by zero";
    default:
      return "ok";
  }
}

}  // namespace sprat
