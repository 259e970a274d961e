// Elementwise arithmetic on two operands of type IN.

enum { OP, LIMITS, LEVELS = 5 };

#if IN == I64
INLINE Wide element(CONTEXT, uint row, uint column) {
#else
INLINE int element(CONTEXT, uint row, uint column) {
#endif
    uint4 at = cursors(HERE, LEVELS, column);
    Number result = combine(HERE, PARAM(OP), NUMBER(ROW(in0, row), at.x), NUMBER(ROW(in1, row), at.y));
#if IN == F32
    result = limit_float(result, LIMITS_PARAM(LIMITS));
#endif
    return BITS(result);
}
