// The functions of one f32 element. `a` and `b` are those of `UnaryParams`.

INLINE float sigmoid(float x) {
    float small = compact_exp(-fabs(x));
    return (x < 0 ? small : 1.0f) / (1.0f + small);
}

INLINE float softplus(float x) {
    return fmax(x, 0.0f) + compact_log1p(compact_exp(-fabs(x)));
}

#define UNARY(name, result) INLINE float unary_##name(float x, float a, float b) { return result; }

UNARY(Abs, fabs(x))
UNARY(Neg, -x)
UNARY(Sign, x > 0 ? 1.0f : x < 0 ? -1.0f : fabs(x))
UNARY(Square, x * x)
UNARY(Sqrt, sqrt(x))
UNARY(Rsqrt, 1.0f / sqrt(x))
UNARY(Reciprocal, 1.0f / x)
UNARY(Exp, compact_exp(x))
UNARY(Log, compact_log(x))
UNARY(Erf, compact_erf(x))
UNARY(Sin, sine_and_cosine(x).x)
UNARY(Cos, sine_and_cosine(x).y)
UNARY(Tan, compact_tan(x))
UNARY(Asin, asin(x))
UNARY(Acos, acos(x))
UNARY(Atan, atan(x))
UNARY(Sinh, compact_sinh(x))
UNARY(Cosh, compact_cosh(x))
UNARY(Tanh, compact_tanh(x))
UNARY(Asinh, compact_asinh(x))
UNARY(Acosh, compact_acosh(x))
UNARY(Atanh, compact_atanh(x))
UNARY(Floor, floor(x))
UNARY(Ceil, ceil(x))
UNARY(Round, rint(x))
UNARY(Sigmoid, sigmoid(x))
UNARY(HardSigmoid, between(a * x + b, 0.0f, 1.0f))
UNARY(HardSwish, x * between(x + 3.0f, 0.0f, 6.0f) / 6.0f)
UNARY(Silu, x * sigmoid(x))
UNARY(LeakyRelu, x < 0 ? a * x : x)
UNARY(Elu, b * (x < 0 ? a * compact_expm1(x) : x))
UNARY(Gelu, 0.5f * x * compact_erfc(-x * M_SQRT1_2_F))
UNARY(GeluTanh, x * sigmoid(2.0f * M_2_SQRTPI_F * M_SQRT1_2_F * (x + 0.044715f * x * x * x)))
UNARY(Softplus, softplus(x))
UNARY(Softsign, x / (1.0f + fabs(x)))
UNARY(Mish, x * compact_tanh(softplus(x)))
UNARY(Clamp, between(x, a, b))
