// Functions of one quantised element.

#define LOOKUP 0
#define FLIP_SIGN 1
#define QUANTIZE 2
#define DEQUANTIZE 3
#define REQUANTIZE 4
#define CURVE 5
#define INVERSE_ROOT 6

#if FUNCTION == QUANTIZE || FUNCTION == DEQUANTIZE

enum { FROM, TO, RUN, TIES_TO_EVEN, MIN, MAX, STEPS };

INLINE int quantize(CONTEXT, float real, float scale, int zero_point) {
    float steps = real / scale;
    if (fabs(fabs(steps - rint(steps)) - 0.5f) <= fabs(steps) * 0x1p-20f) {
        steps = divide_exactly(real, scale);
    }
    float whole = trunc(steps), outwards = whole + (steps < 0 ? -1.0f : 1.0f);
    whole = PARAM(TIES_TO_EVEN) == 0 && fabs(steps - whole) == 0.5f ? outwards : rint(steps);
    int rounded = whole >= 0x1p31f ? INT_MAX : isnan(whole) ? 0 : (int)fmax(whole, -0x1p31f);
    int sum = PLUS(rounded, zero_point);
    if (((rounded ^ sum) & (zero_point ^ sum)) < 0) sum = rounded < 0 ? INT_MIN : INT_MAX;
    return min(max(sum, INT_PARAM(MIN)), INT_PARAM(MAX));
}

INLINE int element(CONTEXT, uint row, uint column) {
    uint count = (s->param_count - STEPS) / 2, step = STEPS;
    if (count > 1) step += (row * (s->row_bytes / OUT_BYTES) + column) / PARAM(RUN) % count * 2;
    int stored = ELEMENT(PARAM(FROM), ROW(in0, row), column), zero_point = INT_PARAM(step + 1);
    if (FUNCTION == QUANTIZE) return quantize(HERE, as_float(stored), FLOAT_PARAM(step), zero_point);
    return as_int((float)MINUS(stored, zero_point) * FLOAT_PARAM(step));
}

#elif FUNCTION == REQUANTIZE

enum { FROM, TO, ABOVE, BELOW = 4, NEGATES_BELOW = 6, LIMITS };

INLINE int element(CONTEXT, uint row, uint column) {
    int4 limits = LIMITS_PARAM(LIMITS);
    int value = MINUS(ELEMENT(PARAM(FROM), ROW(in0, row), column), limits.x);
    int result = scaled(value, SCALE_PARAM(value < 0 ? BELOW : ABOVE));
    return quantized(value < 0 && PARAM(NEGATES_BELOW) != 0 ? MINUS(0, result) : result, limits);
}

#elif FUNCTION == CURVE

enum { SIGMOID, TANH, SAMPLED };

INLINE int element(CONTEXT, uint row, uint column) {
    int value = ELEMENT(I16, ROW(in0, row), column);
    if (PARAM(0) == SAMPLED) return sampled_i16(m, s->in1.start, value);
    value = stretched(value, SCALE_PARAM(1));
    return PARAM(0) == TANH ? tanh_i16(m, s->in1.start, value) : sigmoid_i16(m, s->in1.start, value);
}

#elif FUNCTION == INVERSE_ROOT

INLINE int element(CONTEXT, uint row, uint column) {
    const int2 fraction = (int2)(0, 20);
    int x = ELEMENT(I16, ROW(in0, row), column), root = scaled(1, inverse_root(x) + fraction);
    return x > 0 ? saturate_i16(scaled(root, SCALE_PARAM(0) - fraction)) : 32767;
}

#else

INLINE int element(CONTEXT, uint row, uint column) {
    int byte = ELEMENT(U8, ROW(in0, row), column);
    return FUNCTION == LOOKUP ? ELEMENT(U8, 4 * s->params, byte) : byte ^ 0x80;
}

#endif
