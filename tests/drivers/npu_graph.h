/* The test driver's graphs. It reads their arguments from Intel's format, and runs no network: byte j of
 * output o is o, plus the sum over inputs i of (2i + 3) times their byte j, each input repeating. */

enum { MOST_ARGUMENTS = 160, TENSOR_BYTES = 384 };

typedef struct {
    uint32_t dims[8], rank, element;
    size_t bytes;
    int takes_strides;
} tensor;

typedef struct {
    uint8_t *start;
    /* The allocation that the address meant when it was given. */
    unsigned block;
    uint32_t strides[5];
} binding;

typedef struct {
    uint8_t *blob;
    size_t len;
    uint32_t inputs, count;
    int has_profiling, is_initialized;
    tensor tensors[MOST_ARGUMENTS];
    binding values[MOST_ARGUMENTS];
} graph;

/* The first section of a type whose bytes at 12 start with `owner`. */
static uint8_t *section(const graph *g, uint32_t type, const char *owner) {
    for (unsigned index = 0; index < FIELD(uint16_t, g->blob, 60); index++) {
        uint8_t *header = g->blob + FIELD(uint64_t, g->blob, 40) + 64 * index;
        uint8_t *bytes = g->blob + FIELD(uint64_t, header, 24);
        if (FIELD(uint32_t, header, 4) == type && !memcmp(bytes + 12, owner, strlen(owner))) return bytes;
    }
    return NULL;
}

static uint8_t *record(uint8_t *list, int index, uint32_t *count) {
    uint8_t *header = list;
    while (index--) header = list + FIELD(uint64_t, header, 8);
    *count = (uint32_t)FIELD(uint64_t, header, 16);
    return list + FIELD(uint64_t, header, 0);
}

static void add_tensors(graph *g, uint8_t *metadata, int index) {
    static const uint8_t sizes[] = {[2] = 4, [3] = 2, [8] = 1, [10] = 4, [11] = 2, [12] = 1};
    uint32_t count;
    for (uint8_t *at = record(metadata, index, &count); count--; at += TENSOR_BYTES) {
        tensor *t = &g->tensors[g->count++];
        memcpy(t->dims, at + 72, sizeof t->dims);
        t->bytes = t->element = sizes[FIELD(uint32_t, at, 368)];
        t->rank = FIELD(uint32_t, at, 372), t->takes_strides = at[380] & 1;
        for (uint32_t axis = 0; axis < t->rank; axis++) t->bytes *= t->dims[axis];
    }
}

static status parse(graph *g) {
    if (g->len < 64 || memcmp(g->blob, "\177ELF", 4)) return BAD_BINARY;
    uint8_t *abi = section(g, 7, "GNU"), *metadata = section(g, 0x8aaaaaaa, "");
    uint32_t count, ours = version("TEST_NPU_ELF", VERSION(1, 3));
    if (*record(section(g, 0x8aaaaaaf, ""), 0, &count) != 4) return BAD_BINARY;
    if (FIELD(uint32_t, abi, 20) != ours >> 16 || FIELD(uint32_t, abi, 24) > (ours & 0xffff)) return BAD_BINARY;
    add_tensors(g, metadata, 4);
    g->inputs = g->count;
    add_tensors(g, metadata, 5);
    record(metadata, 6, &count);
    g->has_profiling = count > 0;
    return OK;
}

/* Where byte `j` of a dense tensor lies. Strides count elements, and the first is the innermost. */
static uint8_t *locate(const tensor *t, const binding *b, size_t j) {
    if (!b->strides[0]) return b->start + j;
    size_t rest = j / t->element, offset = 0;
    for (uint32_t axis = 0; axis < t->rank; axis++) {
        offset += rest % t->dims[t->rank - 1 - axis] * b->strides[axis];
        rest /= t->dims[t->rank - 1 - axis];
    }
    return b->start + offset * t->element + j % t->element;
}

static void compute(const graph *g, const binding *bound) {
    for (uint32_t o = g->inputs; o < g->count; o++) {
        for (size_t j = 0; j < g->tensors[o].bytes; j++) {
            unsigned sum = o - g->inputs;
            for (uint32_t i = 0; i < g->inputs; i++)
                sum += (2 * i + 3) * *locate(&g->tensors[i], &bound[i], j % g->tensors[i].bytes);
            *locate(&g->tensors[o], &bound[o], j) = (uint8_t)sum;
        }
    }
}
