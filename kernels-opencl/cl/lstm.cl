// Half a step of a quantised LSTM, with a row for each sequence: the new CELL from the old one in
// input 2, or else the hidden state from the new cell there. Input 1 is the last hidden state.

enum { INPUTS = 2, CELLS, KEPT, ADDED = 6, SHOWN = 8, STRETCH = 10, CELL_MIN = 12, CELL_MAX, LIMITS };
enum { INPUT_GATE, FORGET_GATE, CANDIDATE, OUTPUT_GATE };

INLINE int weighted(global uint *m, uint values, uint weights, uint count, uint channel) {
    Wide sum = 0;
    for (uint i = 0; i < count; i++) {
        sum = wide_add(sum, widen(ELEMENT(IN, values, i) * ELEMENT(I8, weights, i)));
    }
    return saturate_i16(wide_channel(m, channel, sum));
}

// A gate's sum, stretched for the table.
INLINE int gate(CONTEXT, uint sequence, uint cell, uint which) {
    uint inputs = PARAM(INPUTS), cells = PARAM(CELLS), index = 4 * cell + which;
    uint weights = s->in3.start + index * (inputs + cells);
    uint channels = s->in4.start + 2 * index * WIDE_CHANNEL_BYTES;
    return 3 * saturate_i16(weighted(m, ROW(in0, sequence), weights, inputs, channels)
        + weighted(m, ROW(in1, sequence), weights + inputs, cells, channels + WIDE_CHANNEL_BYTES));
}

INLINE int element(CONTEXT, uint sequence, uint cell) {
    uint table = s->in5.start;
    int held = ELEMENT(I16, ROW(in2, sequence), cell);
#if CELL
    int kept = sigmoid_i16(m, table, gate(HERE, sequence, cell, FORGET_GATE)) * held;
    int added = sigmoid_i16(m, table, gate(HERE, sequence, cell, INPUT_GATE))
        * tanh_i16(m, table, gate(HERE, sequence, cell, CANDIDATE));
    int next = saturate_i16(scaled(kept, SCALE_PARAM(KEPT)))
        + saturate_i16(scaled(added, SCALE_PARAM(ADDED)));
    return min(max(next, INT_PARAM(CELL_MIN)), INT_PARAM(CELL_MAX));
#else
    int shown = tanh_i16(m, table, stretched(held, SCALE_PARAM(STRETCH)))
        * sigmoid_i16(m, table, gate(HERE, sequence, cell, OUTPUT_GATE));
    return quantized(scaled(shown, SCALE_PARAM(SHOWN)), LIMITS_PARAM(LIMITS));
#endif
}
