// One move of a rearrangement. The operands start where the move does.

enum { RUN = 3, LEVEL_COUNT, LEVELS };

#if WORDS

// Everything is whole words, and an invocation moves one. `extra` is how many a row has.
KERNEL {
    BEGIN;
    uint row = item / s->extra, rest = item - row * s->extra, words = PARAM(RUN) / 4;
    uint2 at = (uint2)(ROW(in0, row), ROW(out0, row)) + rest % words * 4;
    rest /= words;
    for (uint level = LEVELS + 4 * PARAM(LEVEL_COUNT); level > LEVELS;) {
        level -= 4;
        at += rest % PARAM(level) * (uint2)(PARAM(level + 1), PARAM(level + 2));
        rest /= PARAM(level);
    }
    WORD(at.y) = WORD(at.x);
}

#else

// Finds the pass that writes a byte, since each level steps over all that the later ones write.
INLINE int element(CONTEXT, uint row, uint column) {
    uint source = ROW(in0, row), rest = column;
    for (uint level = LEVELS; level < LEVELS + 4 * PARAM(LEVEL_COUNT); level += 4) {
        uint pass = min(rest / max(PARAM(level + 2), 1u), PARAM(level) - 1);
        source += pass * PARAM(level + 1);
        rest -= pass * PARAM(level + 2);
    }
    return load(m, U8, rest < PARAM(RUN) ? source + rest : ROW(out0, row) + column);
}

#endif
