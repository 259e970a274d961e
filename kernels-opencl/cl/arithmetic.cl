// Arithmetic on two quantised operands. The record of ADD_ONLY has another order, and a fixed shift.

enum { ADD = 0, SUB = 1, MUL = 2, SQUARED_DIFFERENCE = 10, PRELU = 11 };

#if ADD_ONLY
enum { FIRST = 0, SECOND = 3, SCALE = 7, LIMITS = 9, LEVELS = 13 };
#define OP (PARAM(6) != 0 ? SUB : ADD)
#define SHIFT 20
#else
enum { FIRST = 2, SECOND = 5, SCALE = 8, LIMITS = 10, LEVELS = 14 };
#define OP PARAM(0)
#define SHIFT PARAM(1)
#endif

// scale * a / b, as the dividend with its top bits filled, times the divisor's reciprocal.
INLINE int scaled_quotient(int a, int b, int2 scale) {
    a = b < 0 ? -a : a;
    int zeros = clz(abs(b)), spare = clz(a ^ (a >> 31)) - 1;
    int quotient = high_mul(LEFT(a, spare), one_over_one_plus(LEFT(abs(b), zeros) & INT_MAX));
    int shift = spare + 31 - zeros - scale.y;
    return shift > 31 ? 0 : rounding_right(high_mul(quotient, scale.x), max(shift, 0));
}

INLINE int apply(CONTEXT, uint op, int a, int b) {
    int2 scale = SCALE_PARAM(SCALE), first = SCALE_PARAM(FIRST + 1);
    if (op == ADD || op == SUB || op == SQUARED_DIFFERENCE) {
        a = scaled(LEFT(a, SHIFT), first);
        b = scaled(LEFT(b, SHIFT), SCALE_PARAM(SECOND + 1));
        int sum = op == ADD ? PLUS(a, b) : MINUS(a, b);
        return scaled(op == SQUARED_DIFFERENCE ? TIMES(sum, sum) : sum, scale);
    }
    if (op == PRELU && a >= 0) return scaled(a, first);
    if (op == MUL || op == PRELU) return scaled(TIMES(a, b), scale);
    if (b == 0) fault(HERE, DIVISION_BY_ZERO);
    return scaled_quotient(a, b, scale);
}

INLINE int element(CONTEXT, uint row, uint column) {
    uint4 at = cursors(HERE, LEVELS, column);
    int a = MINUS(ELEMENT(IN, ROW(in0, row), at.x), PARAM(FIRST));
    int b = MINUS(ELEMENT(IN, ROW(in1, row), at.y), PARAM(SECOND));
    return quantized(apply(HERE, OP, a, b), LIMITS_PARAM(LIMITS));
}
