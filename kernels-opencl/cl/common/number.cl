// The general kernels' arithmetic in the type IN: f32, int32 or int64.

enum {
    ADD, SUB, MUL, DIV, FLOOR_DIV, REM, FLOOR_MOD, POW, MIN, MAX, SQUARED_DIFFERENCE, PRELU, ATAN2,
    BIT_AND, BIT_OR, BIT_XOR, SHIFT_LEFT, SHIFT_RIGHT
};

// How two numbers compare.
enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

#if IN == F32

typedef float Number;
#define NUMBER(start, index) FLOAT(start, index)
#define BITS(number) as_int(number)

INLINE uint compare(float a, float b) {
    return a < b ? LESS : a == b ? EQUAL : a > b ? GREATER : UNORDERED;
}

INLINE float combine(CONTEXT, uint op, float a, float b) {
    if (op == ADD) return a + b;
    if (op == MUL) return a * b;
    if (op == SUB) return a - b;
    if (op == MIN) return a < b || isnan(a) ? a : b;
    if (op == MAX) return a > b || isnan(a) ? a : b;
    if (op == SQUARED_DIFFERENCE) return (a - b) * (a - b);
    if (op == PRELU) return a < 0 ? a * b : a;
    if (op == DIV || op == FLOOR_DIV) {
        float quotient = divide_exactly(a, b);
        return op == DIV ? quotient : floor(quotient);
    }
    if (op == POW) return b == 2 ? a * a : pow(a, b);
    if (op == ATAN2) return atan2(a, b);
    float rest = fmod(a, b);
    return op == FLOOR_MOD && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

#else

// Narrower integers are computed wide too, and cut when they are stored.
typedef Wide Number;
#if IN == I64
#define NUMBER(start, index) load_wide(m, (start) + 8 * (index))
#define BITS(number) (number)
#else
#define NUMBER(start, index) widen(ELEMENT(IN, start, index))
#define BITS(number) as_int((number).x)
#endif

INLINE uint compare(Wide a, Wide b) {
    return is_below(a, b) ? LESS : is_zero(a ^ b) ? EQUAL : GREATER;
}

INLINE Wide divide(CONTEXT, uint op, Wide a, Wide b) {
    if (is_zero(b)) fault(HERE, DIVISION_BY_ZERO);
    uint4 parts = wide_divide(a, b);
    bool rounds_up = !is_zero(parts.zw) && is_negative(a ^ b);
    if (op == FLOOR_DIV && rounds_up) return wide_sub(parts.xy, widen(1));
    if (op == FLOOR_MOD && rounds_up) return wide_add(parts.zw, b);
    return op == DIV || op == FLOOR_DIV ? parts.xy : parts.zw;
}

INLINE Wide power(Wide a, Wide b) {
    if (is_zero(wide_abs(a) ^ widen(1))) return (b.x & 1) == 0 ? widen(1) : a;
    if (is_negative(b)) return (Wide)(0);
    Wide result = widen(1);
    for (uint exponent = b.y != 0 ? UINT_MAX : b.x; exponent != 0; exponent >>= 1) {
        if (exponent & 1) result = wide_mul(result, a);
        a = wide_mul(a, a);
    }
    return result;
}

INLINE Wide combine_wide(CONTEXT, uint op, Wide a, Wide b) {
    if (op == ADD) return wide_add(a, b);
    if (op == SUB) return wide_sub(a, b);
    if (op == MUL) return wide_mul(a, b);
    if (op <= FLOOR_MOD) return divide(HERE, op, a, b);
    if (op == POW) return power(a, b);
    if (op <= MAX) return is_below(a, b) == (op == MIN) ? a : b;
    if (op == SQUARED_DIFFERENCE) return wide_mul(wide_sub(a, b), wide_sub(a, b));
    if (op == PRELU) return is_negative(a) ? wide_mul(a, b) : a;
    if (op <= BIT_XOR) return op == BIT_AND ? a & b : op == BIT_OR ? a | b : a ^ b;
    bool is_too_far = b.y != 0 || b.x > 63;
    if (op == SHIFT_LEFT) return is_too_far ? (Wide)(0) : wide_left(a, b.x);
    return wide_right(a, is_too_far ? 63 : b.x);
}

INLINE Wide combine(CONTEXT, uint op, Wide a, Wide b) {
    Wide result = combine_wide(HERE, op, a, b);
    return IN == I64 ? result : widen(as_int(result.x));
}

#endif

INLINE void store_number(global uint *m, uint start, uint index, Number value) {
#if IN == I64
    WORD(start + 8 * index) = value.x;
    WORD(start + 8 * index + 4) = value.y;
#else
    WORD(start + 4 * index) = as_uint(BITS(value));
#endif
}
