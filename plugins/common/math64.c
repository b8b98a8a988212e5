#include "common/math64.h"

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

#define POLYNOMIAL(terms, x) polynomial(terms, sizeof(terms) / sizeof *(terms), x)
#define FRACTION_BITS 52
#define EXPONENT_BIAS 1023
#define ROUNDER 0x1.8p52 /* a sum with this is rounded to an integer */

/* A number with twice a double's precision: high + low. */
typedef struct wide {
    double high, low;
} wide;

static inline wide exact_sum(double a, double b) {
    double sum = a + b;
    double from_b = sum - a;
    return (wide){sum, (a - (sum - from_b)) + (b - from_b)};
}

static inline wide times(wide a, double b) {
    double product = a.high * b;
    return (wide){product, fma(a.high, b, -product) + a.low * b};
}

/* `count` is even, and the constant term is first. Two chains halve the latency. */
static inline double polynomial(const double *terms, size_t count, double x) {
    double even = terms[count - 2];
    double odd = terms[count - 1];
    for (size_t i = count - 2; i > 0; i -= 2) {
        even = even * (x * x) + terms[i - 2];
        odd = odd * (x * x) + terms[i - 1];
    }
    return even + odd * x;
}

static inline uint64_t bits_of(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

/* For the exponent of a normal number. */
static inline double power_of_two(int exponent) {
    uint64_t bits = (uint64_t)(exponent + EXPONENT_BIAS) << FRACTION_BITS;
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* The 53 bits of a normal x, and the power of two that the highest stands for. */
static inline uint64_t significand_of(double x, int *exponent) {
    const uint64_t one = (uint64_t)1 << FRACTION_BITS;
    *exponent = (int)(bits_of(fabs(x)) >> FRACTION_BITS) - EXPONENT_BIAS;
    return one | (bits_of(x) & (one - 1));
}

/* ---- Exponentials and logarithms, which both count in steps of log(2) / 32 ---- */

#define STEPS 32
#define STEPS_PER_UNIT 0x1.71547652b82fep5
#define STEP_HIGH 0x1.62e42fefap-6 /* short, so that its multiples are exact */
#define STEP_LOW 0x1.cf79abc9e3b3ap-45

/* 2^(i / STEPS) */
static const wide step_powers[STEPS + 1] = {
    {0x1p0, 0},
    {0x1.059b0d3158574p0, 0x1.d73e2a475b465p-55},
    {0x1.0b5586cf9890fp0, 0x1.8a62e4adc610bp-54},
    {0x1.11301d0125b51p0, -0x1.6c51039449b3ap-54},
    {0x1.172b83c7d517bp0, -0x1.19041b9d78a76p-55},
    {0x1.1d4873168b9aap0, 0x1.e016e00a2643cp-54},
    {0x1.2387a6e756238p0, 0x1.9b07eb6c70573p-54},
    {0x1.29e9df51fdee1p0, 0x1.612e8afad1255p-55},
    {0x1.306fe0a31b715p0, 0x1.6f46ad23182e4p-55},
    {0x1.371a7373aa9cbp0, -0x1.63aeabf42eae2p-54},
    {0x1.3dea64c123422p0, 0x1.ada0911f09ebcp-55},
    {0x1.44e086061892dp0, 0x1.89b7a04ef80dp-59},
    {0x1.4bfdad5362a27p0, 0x1.d4397afec42e2p-56},
    {0x1.5342b569d4f82p0, -0x1.07abe1db13cadp-55},
    {0x1.5ab07dd485429p0, 0x1.6324c054647adp-54},
    {0x1.6247eb03a5585p0, -0x1.383c17e40b497p-54},
    {0x1.6a09e667f3bcdp0, -0x1.bdd3413b26456p-54},
    {0x1.71f75e8ec5f74p0, -0x1.16e4786887a99p-55},
    {0x1.7a11473eb0187p0, -0x1.41577ee04992fp-55},
    {0x1.82589994cce13p0, -0x1.d4c1dd41532d8p-54},
    {0x1.8ace5422aa0dbp0, 0x1.6e9f156864b27p-54},
    {0x1.93737b0cdc5e5p0, -0x1.75fc781b57ebcp-57},
    {0x1.9c49182a3f09p0, 0x1.c7c46b071f2bep-56},
    {0x1.a5503b23e255dp0, -0x1.d2f6edb8d41e1p-54},
    {0x1.ae89f995ad3adp0, 0x1.7a1cd345dcc81p-54},
    {0x1.b7f76f2fb5e47p0, -0x1.5584f7e54ac3bp-56},
    {0x1.c199bdd85529cp0, 0x1.11065895048ddp-55},
    {0x1.cb720dcef9069p0, 0x1.503cbd1e949dbp-56},
    {0x1.d5818dcfba487p0, 0x1.2ed02d75b3707p-55},
    {0x1.dfc97337b9b5fp0, -0x1.1a5cd4f184b5cp-54},
    {0x1.ea4afa2a490dap0, -0x1.e9c23179c2893p-54},
    {0x1.f50765b6e454p0, 0x1.9d3e12dd8a18bp-54},
    {0x1p1, 0},
};

/* exp(x) / 2^exponent, for |x| below 800. The high part is one of step_powers. */
static inline wide scaled_exp(wide x, int *exponent) {
    static const double taylor[] = {1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040};
    double shifted = x.high * STEPS_PER_UNIT + ROUNDER;
    double steps = shifted - ROUNDER;
    double rest = (x.high - steps * STEP_HIGH) + (x.low - steps * STEP_LOW);
    int index = (int)((unsigned)(int)steps % STEPS);
    *exponent = ((int)steps - index) / STEPS;
    wide power = step_powers[index];
    return (wide){power.high, power.low + power.high * (rest + rest * rest * POLYNOMIAL(taylor, rest))};
}

/* factor * exp(x), for a factor of at most 1. */
static inline double exp_times(wide x, double factor) {
    if (!(fabs(x.high) < 800)) {
        return x.high < 0 ? 0 : x.high * INFINITY;
    }
    int exponent;
    wide y = scaled_exp(x, &exponent);
    return (y.high + y.low) * factor * power_of_two(exponent / 2) * power_of_two(exponent - exponent / 2);
}

double math64_exp(double x) {
    return exp_times((wide){x, 0}, 1);
}

double math64_expm1(double x) {
    if (!(fabs(x) < 40) || x == 0) {
        return x == 0 ? x : math64_exp(x) - 1;
    }
    int exponent;
    wide y = scaled_exp((wide){x, 0}, &exponent);
    return (y.high * power_of_two(exponent) - 1) + y.low * power_of_two(exponent);
}

double math64_tanh(double x) {
    double grown = math64_expm1(fabs(x) > 20 ? 40 : 2 * fabs(x));
    return copysign(grown / (grown + 2), x);
}

/* For a finite x above 0. With p the nearest of step_powers, log(m / p) is 2 atanh((m - p) / (m + p)). */
static inline wide wide_log(double x) {
    static const double taylor[] = {2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9};
    int exponent;
    double m = (double)(int64_t)significand_of(x < DBL_MIN ? x * 0x1p64 : x, &exponent) * 0x1p-52;
    int index = (int)(0.5 + (m - 1) * (45.5 + (m - 1) * (-18.5 + (m - 1) * 5))); /* about STEPS * log2(m) */
    double steps = (exponent - (x < DBL_MIN ? 64 : 0)) * STEPS + index;
    wide power = step_powers[index];
    wide divisor = exact_sum(m, power.high);
    double inverse = 1 / divisor.high;
    double ratio = (m - power.high) * inverse;
    double remainder = fma(-ratio, divisor.high, m - power.high) - power.low - ratio * (divisor.low + power.low);
    double whole = ratio + remainder * inverse;
    double tail = whole * whole * whole * POLYNOMIAL(taylor, whole * whole);
    wide sum = exact_sum(steps * STEP_HIGH, 2 * ratio);
    return (wide){sum.high, sum.low + (steps * STEP_LOW + 2 * remainder * inverse + tail)};
}

double math64_log(double x) {
    if (!(x > 0 && x < INFINITY)) {
        return x == 0 ? -INFINITY : x < 0 ? NAN : x;
    }
    wide y = wide_log(x);
    return y.high + y.low;
}

double math64_log1p(double x) {
    if (!(x > -1 && x < INFINITY) || fabs(x) < 0x1p-54) {
        return x <= -1 ? math64_log(1 + x) : x;
    }
    wide sum = exact_sum(1, x);
    wide y = wide_log(sum.high);
    return y.high + (y.low + sum.low / sum.high);
}

/* For an x that is not negative, and a y other than 0. */
static double positive_pow(double x, double y) {
    if (x == 1) {
        return 1;
    }
    if (isnan(x) || isnan(y)) {
        return NAN;
    }
    if (x == 0 || isinf(x) || isinf(y)) {
        return (x > 1) == (y > 0) ? INFINITY : 0;
    }
    wide logarithm = wide_log(x);
    return exp_times(times(exact_sum(logarithm.high, logarithm.low), y), 1);
}

double math64_pow(double x, double y) {
    if (y == 0 || y == 2) {
        return y == 0 ? 1 : x * x;
    }
    if (!signbit(x)) {
        return positive_pow(x, y);
    }
    if (y != floor(y)) {
        return x == 0 || isinf(x) ? positive_pow(-x, y) : NAN;
    }
    return y / 2 == floor(y / 2) ? positive_pow(-x, y) : -positive_pow(-x, y);
}

/* ---- Sine and cosine ---- */

#define TURN_WORDS 6 /* of a fixed-point angle; a double comes no nearer than 2^-62 to a multiple of pi / 2 */

static const wide half_pi = {0x1.921fb54442d18p0, 0x1.1a62633145c07p-54};

/* The bits of 2 / pi. The point lies after the second word. */
static const uint32_t two_over_pi[] = {
    0x00000000, 0x00000000, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041,
    0xfe5163ab, 0xdebbc561, 0xb7246e3a, 0x424dd2e0, 0x06492eea, 0x09d1921c, 0xfe1deb1c, 0xb129a73e,
    0xe88235f5, 0x2ebb4484, 0xe99c7026, 0xb45f7e41, 0x3991d639, 0x835339f4, 0x9c845f8b, 0xbdf9283b,
    0x1ff897ff, 0xde05980f, 0xef2f118b, 0x5a0a6d1f, 0x6d367ecf, 0x27cb09b7, 0x4f463f66, 0x9e5fea2d,
    0x7527bac7, 0xebe5f17b, 0x3d0739f7, 0x8a5292ea, 0x6bfb5fb1, 0x1f8d5d08, 0x56033046,
};

/* |x| in whole turns, modulo 1, with the highest word first (Payne and Hanek). For a finite |x| of at least 1 / 2. */
static void find_turn(double x, uint32_t turn[TURN_WORDS]) {
    int exponent;
    uint64_t significand = significand_of(x, &exponent);
    int skipped = exponent - FRACTION_BITS - 2 + 64; /* bits of the table that give only whole turns */
    uint64_t carry = 0;
    for (int i = TURN_WORDS - 1; i >= 0; i--) {
        const uint32_t *words = two_over_pi + skipped / 32 + i;
        uint64_t factor = (uint32_t)(((uint64_t)words[0] << 32 | words[1]) >> (32 - skipped % 32));
        uint64_t low = factor * (uint32_t)significand + (uint32_t)carry;
        turn[i] = (uint32_t)low;
        carry = (low >> 32) + (carry >> 32) + factor * (significand >> 32);
    }
}

/* |x| minus the nearest multiple of pi / 2, which is added to `quarters`. */
static wide reduced_angle(double x, uint64_t *quarters) {
    uint32_t turn[TURN_WORDS];
    find_turn(x, turn);
    int64_t nearest = ((int64_t)turn[0] + (1 << 29)) >> 30;
    *quarters += (uint64_t)nearest;
    double unit = 0x1p-30;
    wide rest = {(double)(turn[0] - (nearest << 30)) * unit, 0};
    for (int i = 1; i < TURN_WORDS - 1; i++) {
        unit *= 0x1p-32;
        wide sum = exact_sum(rest.high, turn[i] * unit);
        rest = (wide){sum.high, rest.low + sum.low};
    }
    wide angle = times(rest, half_pi.high);
    return (wide){angle.high, angle.low + rest.high * half_pi.low};
}

/* sin(x + quarters * pi / 2), for |x| up to pi / 4. */
static double shifted_sine(wide x, uint64_t quarters) {
    static const double sine[] = {-1.0 / 6,        1.0 / 120,        -1.0 / 5040,          1.0 / 362880,
                                  -1.0 / 39916800, 1.0 / 6227020800, -1.0 / 1307674368000, 1.0 / 355687428096000};
    static const double cosine[] = {1.0 / 24,        -1.0 / 720,         1.0 / 40320,          -1.0 / 3628800,
                                    1.0 / 479001600, -1.0 / 87178291200, 1.0 / 20922789888000, -1.0 / 6402373705728000};
    double square = x.high * x.high;
    wide slope = exact_sum(1, -square / 2);
    double y = quarters % 2 == 0
                   ? x.high + (x.low * slope.high + x.high * square * POLYNOMIAL(sine, square))
                   : slope.high + (slope.low - x.high * x.low + square * square * POLYNOMIAL(cosine, square));
    return quarters % 4 < 2 ? y : -y;
}

/* sin(|x| + quarters * pi / 2) */
static double sine_of_size(double x, uint64_t quarters) {
    if (!isfinite(x)) {
        return NAN;
    }
    wide angle = fabs(x) <= half_pi.high / 2 ? (wide){fabs(x), 0} : reduced_angle(x, &quarters);
    return shifted_sine(angle, quarters);
}

double math64_sin(double x) {
    return signbit(x) ? -sine_of_size(x, 0) : sine_of_size(x, 0);
}

double math64_cos(double x) {
    return sine_of_size(x, 1);
}

math64_phasor math64_root_of_unity(uint64_t step, uint64_t steps) {
    uint64_t quarters = (step % steps * 4 + steps / 2) / steps;
    double rest = (double)((int64_t)(step % steps * 4) - (int64_t)(quarters * steps)) / (double)steps;
    wide angle = times(half_pi, rest);
    return (math64_phasor){shifted_sine(angle, quarters + 1), shifted_sine(angle, quarters + 2)};
}

/* ---- The error function. Both polynomials interpolate at Chebyshev's points. ---- */

/* For |x| up to 1. */
static double near_erf(double x) {
    static const double excess[] = {
        0x1.06eba8214db69p-3,  -0x1.812746b0379e7p-2,  0x1.ce2f21a042bdep-4,  -0x1.b82ce312889bap-6,
        0x1.565bcd0e6502dp-8,  -0x1.c02db3feeb579p-11, 0x1.f9a326c233146p-14, -0x1.f4d2561aeafd4p-17,
        0x1.b9e6509b9867dp-20, -0x1.5f6d925a0bc7ap-23, 0x1.fc4356498c2d9p-27, -0x1.4e607b41a6416p-30,
        0x1.7f072188e194dp-34, -0x1.29b9f1b3df556p-38,
    };
    return x + x * POLYNOMIAL(excess, x * x);
}

/* For x from 1 / 2 on. The polynomial is (1 + 2 x) exp(x^2) erfc(x), which lies between 1.1 and 1.3. */
static double far_erfc(double x) {
    static const double scaled[] = {
        0x1.3ba5916e9fd7fp0,    -0x1.1df1ad154a28fp-3,  0x1.f7f5df66fd575p-7,   0x1.16ecefcfa547fp-4,
        -0x1.9ddb23c3e7cf5p-4,  0x1.7fee004e106bdp-4,   -0x1.0fb06dfe6b25cp-4,  0x1.3079edf6b9159p-5,
        -0x1.0962387dac933p-6,  0x1.49c6727ace9e5p-8,   -0x1.8d4aa17050e08p-11, -0x1.a1df222b3ca59p-13,
        0x1.3be0d61957f14p-13,  -0x1.9958d66770982p-16, -0x1.78a3b73fcffbfp-17, 0x1.7f19bc91ad5ccp-18,
        0x1.41a5d9b6c3abbp-22,  -0x1.b99bb9bcb0974p-21, 0x1.1fde3f8d8313bp-24,  0x1.c5e4aa4a32304p-24,
        -0x1.a403ddb107533p-27, -0x1.67fa3128dee34p-27,
    };
    return x > 28 ? 0 : exp_times(times((wide){x, 0}, -x), POLYNOMIAL(scaled, (x - 4) / (x + 4)) / (1 + 2 * x));
}

double math64_erf(double x) {
    return fabs(x) <= 1 ? near_erf(x) : copysign(1 - far_erfc(fabs(x)), x);
}

double math64_erfc(double x) {
    return x < 0.5 ? 1 - math64_erf(x) : far_erfc(x);
}
