// Comparison of two operands of type IN.

enum { TRUE_FOR, LEVELS };

INLINE int element(CONTEXT, uint row, uint column) {
    uint4 at = cursors(HERE, LEVELS, column);
    uint outcome = compare(NUMBER(ROW(in0, row), at.x), NUMBER(ROW(in1, row), at.y));
    return (outcome & PARAM(TRUE_FOR)) != 0 ? 1 : 0;
}
