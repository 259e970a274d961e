// 64-bit integers as pairs of words, the low one first.

typedef uint2 Wide;

INLINE Wide widen(int value) {
    return (Wide)(as_uint(value), as_uint(value >> 31));
}

INLINE Wide load_wide(global uint *m, uint address) {
    return (Wide)(WORD(address), WORD(address + 4));
}

INLINE bool is_negative(Wide a) {
    return as_int(a.y) < 0;
}

INLINE bool is_zero(Wide a) {
    return (a.x | a.y) == 0;
}

INLINE bool is_below_unsigned(Wide a, Wide b) {
    return a.y != b.y ? a.y < b.y : a.x < b.x;
}

INLINE bool is_below(Wide a, Wide b) {
    return a.y != b.y ? as_int(a.y) < as_int(b.y) : a.x < b.x;
}

INLINE Wide wide_add(Wide a, Wide b) {
    uint low = a.x + b.x;
    return (Wide)(low, a.y + b.y + (low < a.x ? 1 : 0));
}

INLINE Wide wide_sub(Wide a, Wide b) {
    return (Wide)(a.x - b.x, a.y - b.y - (a.x < b.x ? 1 : 0));
}

INLINE Wide wide_abs(Wide a) {
    return is_negative(a) ? wide_sub((Wide)(0), a) : a;
}

INLINE Wide wide_mul(Wide a, Wide b) {
    return (Wide)(a.x * b.x, mul_hi(a.x, b.x) + a.x * b.y + a.y * b.x);
}

// Shifts take a count below 64.
INLINE Wide wide_left(Wide a, uint count) {
    if (count >= 32) return (Wide)(0, a.x << (count - 32));
    return (Wide)(a.x << count, a.y << count | a.x >> 1 >> (31 - count));
}

INLINE Wide wide_right(Wide a, uint count) {
    if (count >= 32) return widen(as_int(a.y) >> (count - 32));
    return (Wide)(a.x >> count | a.y << 1 << (31 - count), as_uint(as_int(a.y) >> count));
}

// The quotient, rounded towards zero, and then the remainder.
INLINE uint4 wide_divide(Wide a, Wide b) {
    Wide quotient = wide_abs(a), rest = 0, divisor = wide_abs(b);
    for (uint bit = 0; bit < 64; bit++) {
        rest = wide_left(rest, 1) | (Wide)(quotient.y >> 31, 0);
        quotient = wide_left(quotient, 1);
        if (!is_below_unsigned(rest, divisor)) {
            rest = wide_sub(rest, divisor);
            quotient.x |= 1;
        }
    }
    if (is_negative(a ^ b)) quotient = wide_sub((Wide)(0), quotient);
    return (uint4)(quotient, is_negative(a) ? wide_sub((Wide)(0), rest) : rest);
}
