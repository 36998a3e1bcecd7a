#include "sprat/closeness.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "base/failure.h"

namespace sprat {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : infinity;
}

// A number as a sum of two doubles, since one cannot hold a 64-bit integer.
struct Exact {
  double high = 0;
  double low = 0;
};

std::vector<Exact> exact_values(const Tensor& tensor) {
  std::vector<Exact> values;
  values.reserve(static_cast<size_t>(tensor.elements()));
  const auto split = [&](auto integers) {
    constexpr int unit = 1 << 16;
    for (const auto value : integers)
      values.push_back({static_cast<double>(value - value % unit), static_cast<double>(value % unit)});
  };
  if (tensor.dtype() == DType::uint64) {
    split(tensor.values<const uint64_t>());
  } else if (tensor.dtype() == DType::int64) {
    split(tensor.values<const int64_t>());
  } else {
    const Tensor reals = unwrap(tensor.to(DType::float64));
    for (const double value : reals.values<double>()) values.push_back({value});
  }
  return values;
}

double distance(const Exact& a, const Exact& b) {
  if (a.low == b.low || !std::isfinite(a.high - b.high)) return distance(a.high, b.high);
  return std::abs((a.high - b.high) + (a.low - b.low));
}

double nearest(float value) { return value; }
double nearest(const Exact& value) { return value.high + value.low; }

}  // namespace

Result<void> Closeness::add(const Tensor& reference, const Tensor& actual) {
  return guarded({}, [&] {
    if (reference.elements() != actual.elements()) {
      fail(Code::invalid_input, "shapes {} and {} cannot be compared", reference.shape(), actual.shape());
    }
    const auto add_all = [this](const auto& wanted, const auto& got) {
      Closeness sums = *this;  // Which the compiler can keep in registers.
      for (size_t i = 0; i < wanted.size(); ++i) {
        const double value = nearest(wanted[i]), difference = distance(wanted[i], got[i]);
        sums.unequal_ += difference != 0;
        sums.max_difference_ = std::max(sums.max_difference_, difference);
        sums.noise_ += difference * difference;
        if (!std::isfinite(value)) continue;
        sums.max_magnitude_ = std::max(sums.max_magnitude_, std::abs(value));
        sums.signal_ += value * value;
      }
      sums.elements_ += wanted.size();
      *this = sums;
    };
    if (reference.dtype() == DType::float32 && actual.dtype() == DType::float32)
      return add_all(reference.values<float>(), actual.values<float>());
    add_all(exact_values(reference), exact_values(actual));
  });
}

double Closeness::relative_error() const {
  return max_difference_ == 0 ? 0 : max_difference_ / max_magnitude_;
}

double Closeness::equal_share() const {
  return elements_ == 0 ? 1 : 1 - static_cast<double>(unequal_) / static_cast<double>(elements_);
}

double Closeness::snr_db() const { return noise_ == 0 ? infinity : 10 * std::log10(signal_ / noise_); }

}  // namespace sprat
