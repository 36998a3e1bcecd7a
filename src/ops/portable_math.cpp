#include "ops/portable_math.h"

#include <cmath>
#include <limits>
#include <numbers>

namespace sprat::portable {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
constexpr double ln2_high = 0x1.62e42feep-1;
constexpr double ln2_low = 0x1.a39ef35793c76p-33;

// Taylor's series of exp(x) - 1, for |x| up to ln 2 / 2.
double small_expm1(double x) {
  double sum = 1;
  for (int n = 14; n > 1; --n) sum = 1 + sum * (x / n);
  return sum * x;
}

}  // namespace

double exp(double x) {
  if (std::isnan(x)) return x;
  if (std::fabs(x) > 750) return x > 0 ? infinity : 0;
  const double exponent = std::rint(x * std::numbers::log2e);
  return std::ldexp(1 + small_expm1(x - exponent * ln2_high - exponent * ln2_low),
                    static_cast<int>(exponent));
}

double expm1(double x) { return std::fabs(x) < 0.34 ? small_expm1(x) : exp(x) - 1; }

double log(double x) {
  if (x < 0) return std::numeric_limits<double>::quiet_NaN();
  if (x == 0) return -infinity;
  if (!std::isfinite(x)) return x;
  int exponent = 0;
  double fraction = std::frexp(x, &exponent);
  if (fraction < std::numbers::sqrt2 / 2) {
    fraction *= 2;
    --exponent;
  }
  // log(f) = 2 atanh(s), whose series converges fast for |s| < 0.18.
  const double s = (fraction - 1) / (fraction + 1);
  double sum = 0;
  for (int n = 23; n > 0; n -= 2) sum = sum * s * s + 1.0 / n;
  return exponent * ln2_high + (exponent * ln2_low + 2 * s * sum);
}

double log1p(double x) {
  const double sum = 1 + x;
  if (sum == 1 || x == infinity) return x;
  // The quotient undoes the rounding of the sum.
  return log(sum) * (x / (sum - 1));
}

double tanh(double x) {
  const double e = expm1(-2 * std::fabs(x));
  return std::copysign(e / (e + 2), x);
}

double erf(double x) {
  if (std::isnan(x)) return x;
  if (std::fabs(x) > 6) return std::copysign(1.0, x);
  // The series of erf(x) exp(x^2), whose terms all have one sign.
  double sum = 0;
  double term = x;
  for (int n = 3; sum + term != sum; n += 2) {
    sum += term;
    term *= 2 * x * x / n;
  }
  return 2 * std::numbers::inv_sqrtpi * exp(-x * x) * sum;
}

}  // namespace sprat::portable
