// Gather and SCATTER.

enum { OUTER = 1, TUPLES, INDEX_BYTES, SLICE, COMBINE, AXES };

// The slice that a tuple chooses. One that is out of range faults, and chooses a slice that exists.
INLINE uint slice_of(CONTEXT, uint row, uint tuple) {
    uint axes = s->param_count - AXES, size = PARAM(INDEX_BYTES), slice = 0;
    uint address = ROW(in1, row / PARAM(OUTER)) + tuple * axes * size;
    for (uint axis = 0; axis < axes; axis++, address += size) {
        Wide index = size == 8 ? load_wide(m, address) : widen(load(m, I32, address));
        uint len = PARAM(AXES + axis);
        if (is_negative(index)) index = wide_add(index, (Wide)(len, 0));
        if (index.y != 0 || index.x >= len) fault(HERE, INDEX_OUT_OF_RANGE);
        slice = slice * len + min(index.x, len - 1);
    }
    return slice;
}

#if SCATTER

// An invocation has one place in all the slices of a row, so it applies updates in order. `extra` is
// the number of slices.
KERNEL {
    BEGIN;
    uint len = PARAM(SLICE), row = item / len, place = item - row * len, op = PARAM(COMBINE);
    for (uint slice = 0; slice < s->extra; slice++) {
        store_number(m, ROW(out0, row), slice * len + place, NUMBER(ROW(in0, row), slice * len + place));
    }
    for (uint tuple = 0; tuple < PARAM(TUPLES); tuple++) {
        uint at = slice_of(HERE, row, tuple) * len + place;
        Number update = NUMBER(ROW(in2, row), tuple * len + place);
        if (op != UINT_MAX) update = combine(HERE, op, NUMBER(ROW(out0, row), at), update);
        store_number(m, ROW(out0, row), at, update);
    }
}

#else

INLINE uint chosen(CONTEXT, uint row, uint column) {
    uint byte = column * OUT_BYTES, len = PARAM(SLICE), tuple = byte / len;
    return ROW(in0, row) + slice_of(HERE, row, tuple) * len + (byte - tuple * len);
}

#endif
