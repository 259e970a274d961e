// Ranks a column of a slab in each invocation. VALUES then looks up the indexes in input 1.

enum { OUTER, COUNT, INNER, K, PREFERS_SMALLER, PREFERS_LATER };

// An index that was written to memory is bounded again when it is read back.
#define INDEX_AT(address) min(WORD(address), PARAM(COUNT) - 1)

#if VALUES

INLINE uint chosen(CONTEXT, uint row, uint column) {
    uint inner = PARAM(INNER), slab = column / inner / PARAM(K);
    uint index = INDEX_AT(ROW(in1, row) + 4 * column);
    return ROW(in0, row) + ((slab * PARAM(COUNT) + index) * inner + column % inner) * OUT_BYTES;
}

#else

KERNEL {
    BEGIN;
    uint count = PARAM(COUNT), inner = PARAM(INNER), k = PARAM(K);
    uint column = item % inner, slab = item / inner % PARAM(OUTER), row = item / inner / PARAM(OUTER);
    uint values = ROW(in0, row) + (slab * count * inner + column) * SIZE(IN);
    uint ranks = ROW(out0, row) + (slab * k * inner + column) * 4;
    uint beats = (PARAM(PREFERS_SMALLER) ? LESS : GREATER) | (PARAM(PREFERS_LATER) ? EQUAL : 0);
    for (uint index = 0; index < count; index++) {
        uint place = min(k, index);
        for (; place > 0; place--) {
            uint rival = INDEX_AT(ranks + (place - 1) * inner * 4);
            if (!(compare(NUMBER(values, index * inner), NUMBER(values, rival * inner)) & beats)) break;
            if (place < k) WORD(ranks + place * inner * 4) = rival;
        }
        if (place < k) WORD(ranks + place * inner * 4) = index;
    }
}

#endif
