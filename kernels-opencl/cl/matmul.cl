// Products of matrices that are both computed in the run.

enum { HEIGHT = 1, DEPTH, WIDTH, RIGHT_ZERO_POINT, SCALE, LIMITS = 7, BIASES = 11 };

INLINE int element(CONTEXT, uint row, uint column) {
    uint left = ROW(in0, row), right = ROW(in1, row / PARAM(HEIGHT)), depth = PARAM(DEPTH);
#if IN == F32
    uint width = PARAM(WIDTH);
    float sum = 0;
    for (uint i = 0; i < depth; i++) sum += FLOAT(left, i) * FLOAT(right, i * width + column);
    return as_int(sum);
#else
    int4 limits = LIMITS_PARAM(LIMITS);
    int zero_point = INT_PARAM(RIGHT_ZERO_POINT);
    Wide sum = widen(s->param_count > BIASES ? INT_PARAM(BIASES + column) : 0);
    for (uint i = 0; i < depth; i++) {
        int a = MINUS(ELEMENT(IN, left, i), limits.x);
        sum = wide_add(sum, widen(TIMES(a, MINUS(ELEMENT(IN, right, column * depth + i), zero_point))));
    }
    int2 scale = SCALE_PARAM(SCALE);
    return quantized(IN == I8 ? scaled(as_int(sum.x), scale) : scaled_wide(sum, scale), limits);
#endif
}
