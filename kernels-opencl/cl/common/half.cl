// f16 and bf16, as bits. Results round to the nearest, and halves to even.

#if NATIVE_HALF

INLINE float from_f16(uint bits) {
    ushort stored = bits;
    return vload_half(0, (const half *)&stored);
}

INLINE uint to_f16(float value) {
    ushort stored;
    vstore_half_rte(value, 0, (half *)&stored);
    return stored;
}

#else

INLINE float from_f16(uint bits) {
    uint sign = (bits & 0x8000) << 16, magnitude = bits & 0x7FFF;
    if (magnitude < 0x400) return as_float(sign | as_uint((float)magnitude * 0x1p-24f));
    return as_float(sign | ((magnitude << 13) + (magnitude >= 0x7C00 ? 224 << 23 : 112 << 23)));
}

INLINE uint to_f16(float value) {
    uint sign = as_uint(value) >> 16 & 0x8000, magnitude = as_uint(value) & 0x7FFFFFFF;
    if (magnitude > 0x7F800000) return sign | 0x7E00 | (magnitude >> 13 & 0x3FF);
    if (magnitude < 113 << 23) return sign | (uint)rint(as_float(magnitude) * 0x1p24f);
    uint rounded = (magnitude - (112 << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
    return sign | min(rounded, 0x7C00u);
}

#endif

INLINE float from_bf16(uint bits) {
    return as_float(bits << 16);
}

INLINE uint to_bf16(float value) {
    uint bits = as_uint(value);
    if ((bits & 0x7FFFFFFF) > 0x7F800000) return bits >> 16 | 0x40;
    return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}
