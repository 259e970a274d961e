// Reductions and running totals, a column of a slab in each invocation.

enum { OUTER, COUNT, INNER, OP, IS_RUNNING };

KERNEL {
    BEGIN;
    uint count = PARAM(COUNT), inner = PARAM(INNER), op = PARAM(OP);
    uint column = item % inner, slab = item / inner % PARAM(OUTER), row = item / inner / PARAM(OUTER);
    uint first = slab * count * inner + column;
    bool is_running = PARAM(IS_RUNNING) != 0;
    Number total = 0;
#if IN == F32
    float lost = 0;
#endif
    for (uint i = 0; i < count; i++) {
        Number value = NUMBER(ROW(in0, row), first + i * inner);
        Number next = i == 0 ? value : combine(HERE, op, total, value);
#if IN == F32
        // A long sum would otherwise drift from the CPU's, which adds in several lanes.
        if (op == ADD && i > 0 && isfinite(next)) lost += value - (next - total);
#endif
        total = next;
        if (is_running) store_number(m, ROW(out0, row), first + i * inner, total);
    }
#if IN == F32
    if (op == ADD) total += lost;
#endif
    if (!is_running) store_number(m, ROW(out0, row), slab * inner + column, total);
}
