// Pooling over a window or, for MEAN, over whole pictures.

#if IN == F32
typedef float Sum;
#define VALUE(start, index) FLOAT(start, index)
#define LOWEST (-INFINITY)
#define AVERAGE(sum, count, limits) as_int(limit_float((sum) / (float)(count), limits))
#else
typedef int Sum;
#define VALUE(start, index) ELEMENT(IN, start, index)
#define LOWEST (IN == I8 ? -128 : IN == U8 ? 0 : -32768)
#define AVERAGE(sum, count, limits) quantized(rounding_divide(sum, count), limits)
#endif

#if MEAN

enum { HEIGHT = 1, WIDTH, CHANNELS, SCALES, BIAS, SCALE, LIMITS = 8 };

INLINE int element(CONTEXT, uint picture, uint channel) {
    uint height = PARAM(HEIGHT), width = PARAM(WIDTH), channels = PARAM(CHANNELS);
    Sum sum = 0;
    for (uint y = 0; y < height; y++) {
        uint line = ROW(in0, picture * height + y);
        for (uint x = 0; x < width; x++) sum += VALUE(line, x * channels + channel);
    }
#if IN != F32
    if (PARAM(SCALES)) {
        return quantized(scaled(PLUS(sum, PARAM(BIAS)), SCALE_PARAM(SCALE)), LIMITS_PARAM(LIMITS));
    }
#endif
    return AVERAGE(sum, height * width, LIMITS_PARAM(LIMITS));
}

#else

enum { CHANNELS = 13, AVERAGES, LIMITS };

INLINE int element(CONTEXT, uint row, uint column) {
    Axis down = DOWN, across = ACROSS;
    uint channels = PARAM(CHANNELS), x = column / channels, channel = column - x * channels;
    uint picture = row / down.output, y = row - picture * down.output, count = 0;
    bool averages = PARAM(AVERAGES) != 0;
    Sum sum = averages ? 0 : LOWEST;
    for (uint tap_y = 0; tap_y < down.taps; tap_y++) {
        uint line = SOURCE(down, y, tap_y);
        for (uint tap_x = 0; line < down.input && tap_x < across.taps; tap_x++) {
            uint pixel = SOURCE(across, x, tap_x);
            if (pixel >= across.input) continue;
            Sum value = VALUE(ROW(in0, picture * down.input + line), pixel * channels + channel);
            sum = averages ? sum + value : value > sum ? value : sum;
            count++;
        }
    }
    return AVERAGE(sum, averages ? count : 1, LIMITS_PARAM(LIMITS));
}

#endif
