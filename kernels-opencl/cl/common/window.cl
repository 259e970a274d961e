// A window that slides over pictures, and the layer that it belongs to.

typedef struct {
    uint input, output, taps, stride, dilation, pad;
} Axis;

INLINE Axis axis_param(CONTEXT, uint first) {
#if DENSE
    Axis axis = {1, 1, 1, 1, 1, 0};
#else
    Axis axis = {PARAM(first), PARAM(first + 1), PARAM(first + 2),
                 PARAM(first + 3), PARAM(first + 4), PARAM(first + 5)};
#endif
    return axis;
}

#define DOWN axis_param(HERE, 1)
#define ACROSS axis_param(HERE, 7)

// The input position that a tap reads. In the padding it is not below `axis.input`.
#define SOURCE(axis, position, tap) ((position) * axis.stride + (tap) * axis.dilation - axis.pad)

// A dense layer is a convolution over one pixel.
#if DENSE
#define GROUPS 1u
#define IN_CHANNELS PARAM(0)
#define OUT_CHANNELS PARAM(1)
#define LAYER_LIMITS LIMITS_PARAM(3)
#else
#define GROUPS PARAM(13)
#define IN_CHANNELS PARAM(14)
#define OUT_CHANNELS PARAM(15)
#define LAYER_LIMITS LIMITS_PARAM(16)
#endif
