// For kernels that only move elements: `chosen(CONTEXT, row, column)` gives each one's address.

#if OUT_BYTES == 8
INLINE Wide element(CONTEXT, uint row, uint column) {
    return load_wide(m, chosen(HERE, row, column));
}
#else
INLINE int element(CONTEXT, uint row, uint column) {
    return load(m, OUT_BYTES == 1 ? U8 : OUT_BYTES == 2 ? I16 : I32, chosen(HERE, row, column));
}
#endif
