// Convolutions, dense layers and matrix products, a tile of PIXELS pixels by LANES channels for each
// team. The parameters are always a `ConvParams`, and input 3 holds what a tap in the padding reads.
//
// The members of a team share out the input channels and then, if the third byte of `extra` has bits
// for that, the filter's lines. Without GROUP, a team is one work-item.
//
// With Weights_Matrix, each group is one product of a batch, and has rows of its own.

// A small GPU has no registers for it.
#define SHARES_LINES (GROUP && COLUMNS > 1)

INLINE Channels channels_of(CONTEXT, uint group, uint channel, uint outputs, uint filter_len) {
    uint first = group * outputs + channel, padded = group * ((outputs + BLOCK - 1) & ~(BLOCK - 1)) + channel;
#if Weights_Matrix
    Channels channels = {channel, outputs - channel, 0, ROW(in1, group) + 4 * channel, 4 * outputs};
#elif DEPTHWISE
    Channels channels = {first, outputs - channel, first, s->in1.start + first * SIZE(IN), outputs * SIZE(IN)};
#elif Weights_Plain
    Channels channels = {first, outputs - channel, first, s->in1.start + first * filter_len, filter_len};
#else
    uint weights = s->in1.start + (padded & ~(BLOCK - 1)) * filter_len * SIZE(IN) + channel % BLOCK * 4;
    Channels channels = {first, outputs - channel, padded, weights, 0};
#endif
    return channels;
}

// A team's tile.
typedef struct {
    Channels channels;
    uint group, first_row, first_pixel;
    // The layer's pixels in all and in a row, and the channels of each.
    uint pixels, row_pixels, width;
    // The weights for one line of the filter.
    uint line_len;
    // A tile past the last repeats it, and stores nothing. A `bool` would bring in byte arithmetic.
    uint is_real;
} Tile;

INLINE Tile tile_of(CONTEXT, Team team) {
    Axis down = DOWN(ConvParams_window), across = ACROSS(ConvParams_window);
    uint groups = DEPTHWISE ? 1 : GROUPS, pixels = s->rows * across.output;
    uint inputs = DEPTHWISE ? 1 : IN_CHANNELS, outputs = DEPTHWISE ? GROUPS : OUT_CHANNELS;
    // `span` is the number of strips of pixels.
    uint column = team.bundle / s->span, first_pixel = (team.bundle - column * s->span) * PIXELS;
    uint tiles = (outputs + LANES - 1) / LANES, wanted = column << team.lane_bits | team.lane;
    uint index = min(wanted, groups * tiles - 1), group = groups > 1 ? index / tiles : 0;
    uint line_len = across.taps * inputs;
#if Weights_Blocks && IN == I8
    line_len = (line_len + 3) & ~3u;
#endif
    Channels channels = channels_of(HERE, group, (index - group * tiles) * LANES, outputs, down.taps * line_len);
    Tile tile = {channels, group, Weights_Matrix ? group * pixels : 0, first_pixel, pixels, across.output,
                 Weights_Matrix ? outputs : groups * outputs, line_len, wanted == index};
    return tile;
}

INLINE uint result_address(CONTEXT, Tile tile, uint pixel) {
    uint line = pixel / tile.row_pixels;
    return ROW(out0, line) + ((pixel - line * tile.row_pixels) * tile.width + tile.channels.first) * SIZE(IN);
}

TEAM_KERNEL {
#if COLUMNS == 1
    local Values shared[PIXELS * LANES * GROUP];
    local uint origin[2];
#elif GROUP
    local Sums shared[PIXELS * GROUP];
#endif
    BEGIN;
    Team team = team_of(HERE, item);
    Tile tile = tile_of(HERE, team);
    Channels channels = tile.channels;
    Axis down = DOWN(ConvParams_window), across = ACROSS(ConvParams_window);
    uint inputs = DEPTHWISE ? 1 : IN_CHANNELS, pixel_bytes = GROUPS * inputs * SIZE(IN);
    uint skipped = DEPTHWISE ? channels.first : Weights_Matrix ? 0 : tile.group * inputs;
    uint start = ROW(in0, tile.first_row) + skipped * SIZE(IN), first_pixel = tile.first_pixel;

    // Each pixel's first tap. A short last strip repeats its last pixel.
    uint lines[PIXELS], columns[PIXELS], sources[PIXELS];
    uint row = first_pixel / across.output, x = first_pixel - row * across.output;
    uint picture = row < down.output ? 0 : row / down.output, y = row - picture * down.output;
    EACH_PIXEL {
        lines[p] = SOURCE(down, y, 0);
        columns[p] = SOURCE(across, x, 0);
        sources[p] = start + (picture * down.input + lines[p]) * s->in0.pitch + columns[p] * pixel_bytes;
        if (first_pixel + p + 1 < tile.pixels && ++x == across.output) {
            x = 0;
            if (++y == down.output) y = 0, picture++;
        }
    }

    uint line_bits = SHARES_LINES ? s->extra >> 16 : 0, sharers = GROUP ? team.size >> line_bits : 1;
    uint i = DEPTHWISE ? 0 : (team.member & (sharers - 1)) * STEP, index = 0;
    uint tap_y = SHARES_LINES ? team.member >> (31 - clz(sharers)) : 0, tap_x = 0;
    Sums sums[PIXELS];
    EACH_PIXEL sums[p] = 0;
    // With a test ahead of each loop, a Raspberry Pi's compiler keeps several copies of the sums.
    if (!SHARES_LINES || tap_y < down.taps) do {
#if ALIGNED && COLUMNS == 1
        // Read again, at an address that seems to vary, as the inner loop needs their registers.
        uint again = ConvParams_window + (tap_y >> 31);
        Axis down = DOWN(again), across = ACROSS(again);
#endif
        uint lower = tap_y * down.dilation, further = tap_x * across.dilation, at[PIXELS];
        uint distance = lower * s->in0.pitch + further * pixel_bytes;
        EACH_PIXEL {
            bool is_inside = (lines[p] + lower < down.input) & (columns[p] + further < across.input);
            at[p] = is_inside | Weights_Matrix ? sources[p] + distance : s->in3.start;
        }
        // Aligned lines have no padding, so one register can follow them.
        if (SHARES_LINES | !ALIGNED) index = tap_y * tile.line_len + tap_x * inputs;
        do {
            add_step(HERE, quads, sums, at, i * SIZE(IN), channels, index + i);
            i += sharers * STEP;
        } while (!DEPTHWISE && i < inputs);
        i &= sharers * STEP - 1, index += inputs;
        if (++tap_x == across.taps) tap_x = 0, tap_y += 1u << line_bits;
    } while (tap_y < down.taps);

#if COLUMNS == 1
    EACH_PIXEL {
        uint seat = p * LANES * GROUP + get_local_id(0);
        shared[seat] = sums[p].x, shared[seat + GROUP] = sums[p].y;
        shared[seat + 2 * GROUP] = sums[p].z, shared[seat + 3 * GROUP] = sums[p].w;
    }
    // Working the tile out again, from values that no compiler can trace, frees registers in the loops.
    if (get_local_id(0) == 0) origin[0] = s->params, origin[1] = item;
    barrier(CLK_LOCAL_MEM_FENCE);
    s->params = origin[0];
    team = team_of(HERE, origin[1] + get_local_id(0));
    tile = tile_of(HERE, team);
#elif GROUP
    EACH_PIXEL shared[p * GROUP + get_local_id(0)] = sums[p];
    barrier(CLK_LOCAL_MEM_FENCE);
#else
    // A copy that can be indexed, so that the sums themselves stay in registers.
    Sums totals[PIXELS];
    EACH_PIXEL totals[p] = sums[p];
#endif
    uint stored = tile.is_real ? min(tile.pixels - tile.first_pixel, (uint)PIXELS) : 0;
#if COLUMNS == 1
    for (uint p = team.member, lane = 0, pending = 0; p < stored;) {
        uint seat = (p * LANES + lane) * GROUP + seat_of(team, 0), member = 0;
        Values total = 0;
        do total += shared[seat + (member << team.lane_bits)]; while (++member < team.size);
        uint pixel = tile.first_row + tile.first_pixel + p;
        pending = finish_lane(HERE, total, tile.channels, lane, pixel, result_address(HERE, tile, pixel), pending);
        if (++lane == min(tile.channels.count, (uint)LANES)) lane = 0, p += team.size;
    }
#else
    Constants constants = constants_of(HERE, quads, channels);
    for (uint p = team.member; p < stored; p += team.size) {
#if GROUP
        Sums total = shared[p * GROUP + seat_of(team, 0)];
        for (uint member = 1; member < team.size; member++) total += shared[p * GROUP + seat_of(team, member)];
#else
        Sums total = totals[p];
#endif
        uint pixel = tile.first_row + first_pixel + p;
        finish(HERE, total, constants, channels, pixel, tile.width, result_address(HERE, tile, pixel));
    }
#endif
}
