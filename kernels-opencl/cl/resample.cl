// Resizing by tables of taps: their weighted sum, or the NEAREST one.

enum { INPUT_HEIGHT = 1, HEIGHT, TAPS_DOWN, TAPS_ACROSS = 6, CHANNELS };

#if NEAREST

INLINE uint chosen(CONTEXT, uint row, uint column) {
    uint byte = column * OUT_BYTES, channels = PARAM(CHANNELS), x = byte / channels;
    uint line = WORD(s->in1.start + 8 * (row % PARAM(HEIGHT)) * PARAM(TAPS_DOWN));
    uint pixel = WORD(s->in2.start + 8 * x * PARAM(TAPS_ACROSS));
    return ROW(in0, row / PARAM(HEIGHT) * PARAM(INPUT_HEIGHT) + line) + (pixel - x) * channels + byte;
}

#else

INLINE int element(CONTEXT, uint row, uint column) {
    uint channels = PARAM(CHANNELS), x = column / channels, channel = column - x * channels;
    uint top = row / PARAM(HEIGHT) * PARAM(INPUT_HEIGHT), y = row % PARAM(HEIGHT);
    float sum = 0;
    for (uint i = 0; i < PARAM(TAPS_DOWN); i++) {
        uint2 down = load_wide(m, s->in1.start + 8 * (y * PARAM(TAPS_DOWN) + i));
        for (uint j = 0; j < PARAM(TAPS_ACROSS); j++) {
            uint2 across = load_wide(m, s->in2.start + 8 * (x * PARAM(TAPS_ACROSS) + j));
            float value = FLOAT(ROW(in0, top + down.x), across.x * channels + channel);
            sum += as_float(down.y) * as_float(across.y) * value;
        }
    }
    return as_int(sum);
}

#endif
