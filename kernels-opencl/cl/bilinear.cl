// Bilinear resizing of integer pictures, with 10 fraction bits on each axis and one rounding.

enum { INPUT_HEIGHT = 1, HEIGHT = 3, CHANNELS = 5, BLENDS };

INLINE int element(CONTEXT, uint row, uint column) {
    uint channels = PARAM(CHANNELS), height = PARAM(HEIGHT), channel = column % channels;
    uint down = BLENDS + 3 * (row % height), across = BLENDS + 3 * (height + column / channels);
    int x = INT_PARAM(across + 2), y = INT_PARAM(down + 2);
    Wide sum = 0;
    for (uint side = 0; side < 2; side++) {
        uint line = ROW(in0, row / height * PARAM(INPUT_HEIGHT) + PARAM(down + side));
        int blend = ELEMENT(IN, line, PARAM(across) * channels + channel) * (1024 - x)
            + ELEMENT(IN, line, PARAM(across + 1) * channels + channel) * x;
        sum = wide_add(sum, wide_mul(widen(blend), widen(side == 0 ? 1024 - y : y)));
    }
    return as_int(wide_right(wide_add(sum, widen((1 << 19) - (is_negative(sum) ? 1 : 0))), 20).x);
}
