#include "sprat/closeness.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/failure.h"

namespace sprat {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : infinity;
}

}  // namespace

Result<void> Closeness::add(const Tensor& reference, const Tensor& actual) {
  return guarded({}, [&] {
    if (reference.elements() != actual.elements()) {
      fail(Code::invalid_input, "shapes {} and {} cannot be compared", reference.shape(), actual.shape());
    }
    const auto add_all = [this](auto wanted, auto got) {
      Closeness sums = *this;  // Which the compiler can keep in registers.
      for (size_t i = 0; i < wanted.size(); ++i) {
        const double value = wanted[i], difference = distance(value, got[i]);
        sums.max_difference_ = std::max(sums.max_difference_, difference);
        sums.noise_ += difference * difference;
        if (!std::isfinite(value)) continue;
        sums.max_magnitude_ = std::max(sums.max_magnitude_, std::abs(value));
        sums.signal_ += value * value;
      }
      *this = sums;
    };
    if (reference.dtype() == DType::float32 && actual.dtype() == DType::float32)
      return add_all(reference.values<float>(), actual.values<float>());
    add_all(unwrap(reference.to(DType::float64)).values<double>(),
            unwrap(actual.to(DType::float64)).values<double>());
  });
}

double Closeness::relative_error() const {
  return max_difference_ == 0 ? 0 : max_difference_ / max_magnitude_;
}

double Closeness::snr_db() const { return noise_ == 0 ? infinity : 10 * std::log10(signal_ / noise_); }

}  // namespace sprat
