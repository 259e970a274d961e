// Sines, cosines and tangents of any f32 angle. Integers take the whole turns off it: a driver's own functions
// do that with fused multiply-adds, and lose the angle on a device that has none.

// What a finite angle of 0.5 or more has over its whole turns, in units of 2^-64 of a turn.
INLINE Wide part_of_turn(float angle) {
    uint digits = (as_uint(angle) & 0x7FFFFF) + 0x800000, skipped = (as_uint(angle) >> 23) - 118;
    // The bits of 1 / (2 * pi), from 32 before its point. Those that are skipped give only whole turns.
    uint4 bits = (uint4)(0, 0x28BE60DBu, 0x9391054Au, 0x7F09D5F4u);
    uint4 later = (uint4)(0x7D4D3770u, 0x36D8A566u, 0x4F10E410u, 0x7F9458EAu);
    if (skipped & 128) bits = later;
    if (skipped & 64) bits = (uint4)(bits.zw, later.xy), later.x = later.z;
    if (skipped & 32) bits = (uint4)(bits.yzw, later.x);
    Wide high = wide_left(bits.yx, skipped & 31), low = wide_left(bits.wz, skipped & 31);
    high.x = wide_left(bits.zy, skipped & 31).y;
    return wide_add(wide_mul((Wide)(digits, 0), high), (Wide)(mul_hi(digits, low.y), 0));
}

// The sine, and then the cosine.
INLINE float2 sine_and_cosine(float angle) {
    float x = fabs(angle);
    uint quarters = 0;
    if (x > M_PI_4_F) {
        Wide turn = part_of_turn(x);
        quarters = (turn.y + (1u << 29)) >> 30;
        turn.y -= quarters << 30;
        Wide size = wide_abs(turn);
        x = ((float)size.y + (float)size.x * 0x1p-32f) * (is_negative(turn) ? -M_PI_F : M_PI_F) * 0x1p-31f;
    }
    // Their series, within an eighth of a turn of zero.
    float z = x * x;
    float sine = x + x * z * (-1.0f / 6 + z * (1.0f / 120 + z * (-1.0f / 5040 + z * (1.0f / 362880))));
    float cosine = 1.0f + z * (-0.5f + z * (1.0f / 24 + z * (-1.0f / 720 + z * (1.0f / 40320))));
    float2 both = quarters & 1 ? (float2)(cosine, -sine) : (float2)(sine, cosine);
    if (quarters & 2) both = -both;
    both.x = as_float(as_uint(both.x) ^ (as_uint(angle) & 0x80000000));
    return isfinite(angle) ? both : (float2)(NAN);
}

INLINE float compact_tan(float angle) {
    float2 both = sine_and_cosine(angle);
    return both.x / both.y;
}
