// f32 functions without tables, which a small GPU would have to keep in scratch memory. They also
// make results the same from driver to driver. `docs/gpu.md` states their errors, and a test holds them.

// log(2) in two parts. The first is short enough for its products to be exact. Functions that use them turn
// contraction off, as Mesa regroups what clspv has contracted, and would join the parts again.
#define LN2_HIGH 0.693359375f
#define LN2_LOW -2.12194440e-4f

// exp(x) - 1 for |x| below 0.35, by its series.
INLINE float expm1_near_zero(float x) {
    float tail = 1.0f / 24 + x * (1.0f / 120 + x * (1.0f / 720 + x * (1.0f / 5040)));
    return x + x * x * (0.5f + x * (1.0f / 6 + x * tail));
}

// x * 2^count, for a whole count within 250 of zero. Two factors reach past the normal exponents.
INLINE float times_power_of_two(float x, float count) {
    int whole = (int)count, part = whole >> 1;
    return x * as_float((part + 127) << 23) * as_float((whole - part + 127) << 23);
}

INLINE float compact_exp(float x) {
#pragma OPENCL FP_CONTRACT OFF
    x = between(x, -104.0f, 89.0f);
    float twos = rint(x * M_LOG2E_F);
    float rest = x - twos * LN2_HIGH - twos * LN2_LOW;
    return times_power_of_two(1.0f + expm1_near_zero(rest), twos);
}

INLINE float compact_expm1(float x) {
    return fabs(x) < 0.35f ? expm1_near_zero(x) : compact_exp(x) - 1.0f;
}

// x - log(1 + x) for x from -0.3 to 0.42, by the series of 2 * atanh(x / (2 + x)). It is small beside x,
// and so is its rounding error.
INLINE float log1p_shortfall(float x) {
    float ratio = x / (2.0f + x), z = ratio * ratio;
    return ratio * (x - z * (2.0f / 3 + z * (2.0f / 5 + z * (2.0f / 7 + z * (2.0f / 9)))));
}

// For a positive x: n, then x / 2^n - 1, where that quotient is within a factor sqrt(2) of 1.
INLINE float2 log_parts(float x) {
    bool is_subnormal = x < FLT_MIN;
    int bits = as_int(is_subnormal ? x * 0x1p24f : x), twos = (bits - as_int(M_SQRT1_2_F)) >> 23;
    return (float2)((float)(is_subnormal ? twos - 24 : twos), as_float(bits - twos * (1 << 23)) - 1.0f);
}

INLINE float compact_log(float x) {
    float2 parts = log_parts(x);
    float rest = parts.y - log1p_shortfall(parts.y);
    return x == 0 ? -INFINITY : x < 0 ? NAN : isfinite(x) ? parts.x * M_LN2_F + rest : x;
}

INLINE float compact_log1p(float x) {
    return x > -0.3f && x < 0.42f ? x - log1p_shortfall(x) : compact_log(1.0f + x);
}

INLINE float compact_tanh(float x) {
    float grown = compact_expm1(2.0f * between(fabs(x), 0.0f, 10.0f));
    return copysign(grown / (grown + 2.0f), x);
}

// Half of exp(|x|), which is finite where exp(|x|) is not.
INLINE float half_of_exp(float x) {
    float root = compact_exp(0.5f * fabs(x));
    return 0.5f * root * root;
}

INLINE float compact_sinh(float x) {
    float grown = compact_expm1(fabs(x));
    return copysign(fabs(x) > 10.0f ? half_of_exp(x) : 0.5f * (grown + grown / (grown + 1.0f)), x);
}

INLINE float compact_cosh(float x) {
    return half_of_exp(x) + 0.25f / half_of_exp(x);
}

INLINE float compact_asinh(float x) {
    float size = fabs(x), excess = size + x * x / (1.0f + sqrt(1.0f + x * x));
    return copysign(size > 1e4f ? compact_log(size) + M_LN2_F : compact_log1p(excess), x);
}

INLINE float compact_acosh(float x) {
    float over = x - 1.0f, excess = over + sqrt(over * (x + 1.0f));
    return x < 1.0f ? NAN : x > 1e4f ? compact_log(x) + M_LN2_F : compact_log1p(excess);
}

INLINE float compact_atanh(float x) {
    return copysign(0.5f * compact_log1p(2.0f * fabs(x) / (1.0f - fabs(x))), x);
}

// The polynomials of these two are least-squares fits. This one is for |x| up to 1.
INLINE float erf_near_zero(float x) {
    float z = x * x, tail = -2.68536886e-2f + z * (5.1880941e-3f + z * (-8.00814564e-4f + z * 7.84710842e-5f));
    return x * (1.12837917f + z * (-0.376126256f + z * (0.112835822f + z * tail)));
}

// For x from 1 up.
INLINE float erfc_of_large(float x) {
    float t = 1.0f / (1.0f + 0.5f * x);
    float tail = 5.91037745e-2f + t * (8.54362228e-2f + t * (-0.228766906f + t * 9.43667447e-2f));
    float ratio = 0.282097614f + t * (0.282056581f + t * (0.246814272f + t * (0.179481989f + t * tail)));
    return compact_exp(-x * x) * t * ratio;
}

INLINE float compact_erf(float x) {
    return fabs(x) < 1.0f ? erf_near_zero(x) : copysign(1.0f - erfc_of_large(fabs(x)), x);
}

INLINE float compact_erfc(float x) {
    float tail = erfc_of_large(fabs(x));
    return fabs(x) < 1.0f ? 1.0f - erf_near_zero(x) : x < 0 ? 2.0f - tail : tail;
}

INLINE float compact_atan2(float y, float x) {
    float across = fabs(x), up = fabs(y), ratio = up > across ? across / up : up / across;
    float angle = up == across ? (up == 0 ? 0.0f : M_PI_4_F) : atan(ratio);
    angle = up > across ? M_PI_2_F - angle : angle;
    return copysign(as_int(x) < 0 ? M_PI_F - angle : angle, y);
}

// The first 12 bits of x. The product of two such is exact.
INLINE float leading_half(float x) {
    return as_float(as_uint(x) & 0xFFFFF000);
}

// |a|^b. Small whole powers are products, and so are exact where the result can be.
INLINE float power_of_size(float size, float b) {
#pragma OPENCL FP_CONTRACT OFF
    if (b == rint(b) && fabs(b) <= 32) {
        float product = 1.0f, factor = b < 0 ? divide_exactly(1.0f, size) : size;
        for (uint left = (uint)fabs(b); left != 0; left >>= 1, factor *= factor) {
            if (left & 1) product *= factor;
        }
        return product;
    }
    if (size == 1.0f) return size;
    if (isnan(size) || isnan(b)) return NAN;
    if (b == 0.5f) return sqrt(size);
    float2 parts = log_parts(size);
    float shortfall = log1p_shortfall(parts.y);
    float twos = rint(b * (parts.x + (parts.y - shortfall) * M_LOG2E_F));
    if (size == 0 || isinf(size) || !(fabs(twos) < 200)) return (size > 1.0f) == (b > 0) ? INFINITY : 0.0f;
    // The large terms of b * log(size) - twos * log(2) cancel. Their products are exact, as a small GPU has
    // no fused multiply-add.
    float high = leading_half(b), lead = leading_half(parts.y), rest = high * parts.x - twos;
    float large = rest * LN2_HIGH + high * lead;
    float small = rest * LN2_LOW + (b - high) * (parts.x * M_LN2_F + lead) + b * (parts.y - lead - shortfall);
    return times_power_of_two(compact_exp(large + small), twos);
}

INLINE float compact_pow(float a, float b) {
    float size = power_of_size(fabs(a), b);
    if (b != rint(b)) return a < 0 && isfinite(a) ? NAN : size;
    return 0.5f * b != rint(0.5f * b) ? copysign(size, a) : size;
}

// Unlike `fmin` and `fmax`, these keep a NaN.
INLINE float smaller(float a, float b) {
    return a < b || isnan(a) ? a : b;
}

INLINE float larger(float a, float b) {
    return a > b || isnan(a) ? a : b;
}

INLINE float prelu(float a, float b) {
    return a < 0 ? a * b : a;
}
