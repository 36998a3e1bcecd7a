// Functions built from IEEE 754's basic operations alone, so that they give the same bits on every platform,
// which libm does not promise. Tables of codes are computed with them. Errors are a few units of double's
// last place.
#pragma once

namespace sprat::portable {

double exp(double x);
double expm1(double x);
double log(double x);
double log1p(double x);
double tanh(double x);
double erf(double x);

}  // namespace sprat::portable
