// The two float16 conversions that are inline PTX on a GPU. Not every g++ has a float16 type.

#include <algorithm>
#include <cmath>

#include "interface.h"

namespace {

constexpr int FRACTION_BITS = 10;
constexpr int IMPLICIT_ONE = 1 << FRACTION_BITS;
constexpr int LOWEST_EXPONENT = -14;
constexpr int SIGN = 0x8000;
constexpr int HALF_INFINITY = 0x7C00;
constexpr int HALF_NAN = 0x7FFF;
constexpr float ROUNDS_TO_INFINITY = 65520;

}  // namespace

float half_to_float(unsigned short half) {
  const int magnitude = half & ~SIGN;
  if (magnitude > HALF_INFINITY) return NAN;
  // Subnormals share the lowest binade's spacing.
  const int binade = std::max((magnitude >> FRACTION_BITS) - 1, 0);
  const float steps = magnitude - binade * IMPLICIT_ONE;
  const float value =
      magnitude == HALF_INFINITY ? INFINITY : std::ldexp(steps, binade + LOWEST_EXPONENT - FRACTION_BITS);
  return half & SIGN ? -value : value;
}

unsigned short float_to_half(float value) {
  if (std::isnan(value)) return HALF_NAN;
  const int sign = std::signbit(value) ? SIGN : 0;
  const float magnitude = std::fabs(value);
  if (magnitude >= ROUNDS_TO_INFINITY) return sign | HALF_INFINITY;
  const int exponent = std::max(std::ilogb(magnitude), LOWEST_EXPONENT);
  // Rounding up out of a binade carries into the exponent's bits.
  const int steps = std::rint(std::ldexp(magnitude, FRACTION_BITS - exponent));
  return sign | ((exponent - LOWEST_EXPONENT) * IMPLICIT_ONE + steps);
}
