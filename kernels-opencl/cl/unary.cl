// Functions of one f32 element. The RARE ones are a program of their own, as they are slow to build.

enum {
    ABS, NEG, SIGN, SQUARE, SQRT, RSQRT, RECIPROCAL, EXP, LOG, ERF, SIN, COS, TAN, ASIN, ACOS, ATAN,
    SINH, COSH, TANH, ASINH, ACOSH, ATANH, FLOOR, CEIL, ROUND, SIGMOID, HARD_SIGMOID, HARD_SWISH,
    SILU, LEAKY_RELU, ELU, GELU, GELU_TANH, SOFTPLUS, SOFTSIGN, MISH, CLAMP
};

INLINE float sigmoid(float x) {
    float small = exp(-fabs(x));
    return (x < 0 ? small : 1.0f) / (1.0f + small);
}

// Some drivers' own gives NaN once exp(x) overflows.
INLINE float bounded_tanh(float x) {
    return tanh(between(x, -10.0f, 10.0f));
}

#if RARE

INLINE float apply(uint function, float x, float a, float b) {
    if (function == ERF) return erf(x);
    if (function == SIN) return sin(x);
    if (function == COS) return cos(x);
    if (function == TAN) return tan(x);
    if (function == ASIN) return asin(x);
    if (function == ACOS) return acos(x);
    if (function == ATAN) return atan(x);
    if (function == SINH) return sinh(x);
    if (function == COSH) return cosh(x);
    if (function == ASINH) return asinh(x);
    if (function == ACOSH) return acosh(x);
    if (function == ATANH) return atanh(x);
    if (function == ELU) return b * (x < 0 ? a * expm1(x) : x);
    if (function == GELU) return 0.5f * x * erfc(-x * M_SQRT1_2_F);
    float softplus = fmax(x, 0.0f) + log1p(exp(-fabs(x)));
    return function == MISH ? x * bounded_tanh(softplus) : softplus;
}

#else

INLINE float apply(uint function, float x, float a, float b) {
    if (function == CLAMP) return between(x, a, b);
    if (function == SIGMOID) return sigmoid(x);
    if (function == HARD_SIGMOID) return between(a * x + b, 0.0f, 1.0f);
    if (function == HARD_SWISH) return x * between(x + 3.0f, 0.0f, 6.0f) / 6.0f;
    if (function == SILU) return x * sigmoid(x);
    if (function == LEAKY_RELU) return x < 0 ? a * x : x;
    if (function == TANH) return bounded_tanh(x);
    if (function == ABS) return fabs(x);
    if (function == NEG) return -x;
    if (function == SIGN) return x > 0 ? 1.0f : x < 0 ? -1.0f : fabs(x);
    if (function == SQUARE) return x * x;
    if (function == SQRT) return sqrt(x);
    if (function == RSQRT) return 1.0f / sqrt(x);
    if (function == RECIPROCAL) return 1.0f / x;
    if (function == EXP) return exp(x);
    if (function == LOG) return log(x);
    if (function == FLOOR) return floor(x);
    if (function == CEIL) return ceil(x);
    if (function == ROUND) return rint(x);
    if (function == SOFTSIGN) return x / (1.0f + fabs(x));
    return x * sigmoid(2.0f * M_2_SQRTPI_F * M_SQRT1_2_F * (x + 0.044715f * x * x * x));
}

#endif

INLINE int element(CONTEXT, uint row, uint column) {
    return as_int(apply(PARAM(0), FLOAT(ROW(in0, row), column), FLOAT_PARAM(1), FLOAT_PARAM(2)));
}
