/* A stand-in for Intel's compiler library. -DMINIMAL leaves out every optional function. */
#include "npu.h"

typedef struct {
    const uint8_t *bytes;
    uint64_t len;
    const char *flags;
    uint64_t flags_len;
} model;

typedef struct allocator {
    uint8_t *(*allocate)(struct allocator *, uint64_t);
    void (*deallocate)(struct allocator *, uint8_t *);
} allocator;

status vclGetVersion(uint16_t *api, uint16_t *profiling) {
    uint32_t ours = version("TEST_NPU_VCL", VERSION(7, 10));
    api[0] = (uint16_t)(ours >> 16), api[1] = (uint16_t)ours, profiling[0] = 2, profiling[1] = 0;
    return OK;
}

status vclCompilerCreate(void *desc, void *device, void **compiler, void **log) {
    ENTER(" %x", FIELD(uint32_t, device, 8));
    MUST(FIELD(uint16_t, desc, 0) == 7 && FIELD(uint64_t, device, 0) == 24);
    *compiler = *log = malloc(1);
    return OK;
}

status vclCompilerDestroy(void *compiler) { return free(compiler), OK; }

status vclCompilerGetProperties(void *compiler, void *properties) {
    FIELD(uint16_t, properties, 8) = 8, FIELD(uint16_t, properties, 10) = 5;
    return OK;
}

status vclLogHandleGetString(void *log, size_t *len, char *text) {
    static const char said[] = "the compiler's own words";
    return GIVE(len, text, said, sizeof said);
}

status vclExecutableCreate(void *compiler, model given, void **executable) {
    ENTER(" %s", given.flags);
    MUST(strlen(given.flags) == given.flags_len);
    *executable = model_xml(given.bytes, given.len);
    return OK;
}

status vclExecutableGetSerializableBlob(void *executable, uint8_t *blob, uint64_t *size) {
    size_t len;
    uint8_t *bytes = read_file("TEST_NPU_COMPILED", &len);
    return GIVE(size, blob, bytes, len), free(bytes), OK;
}

status vclExecutableDestroy(void *executable) { return free(executable), OK; }

#ifndef MINIMAL
status vclAllocatedExecutableCreateWSOneShot(void *compiler, model given, allocator *memory) {
    ENTER();
    char *xml = model_xml(given.bytes, given.len);
    MUST(strstr(xml, "<ws_bin_offset_"));
    memory->deallocate(memory, memory->allocate(memory, 16));
    const char *graphs[] = {"TEST_NPU_INIT", "TEST_NPU_COMPILED"};
    for (int index = 0; index < 2; index++) {
        size_t len;
        uint8_t *bytes = read_file(graphs[index], &len);
        memcpy(memory->allocate(memory, len), bytes, len);
        free(bytes);
    }
    return free(xml), OK;
}

status vclQueryNetworkCreate(void *compiler, model given, void **query) {
    ENTER();
    *query = supported_layers(given.bytes, given.len);
    return OK;
}

status vclQueryNetwork(char *query, char *text, uint64_t *len) { return GIVE(len, text, query, strlen(query)); }

status vclQueryNetworkDestroy(void *query) { return free(query), OK; }

status vclGetCompilerSupportedOptions(void *compiler, char *text, uint64_t *len) {
    int is_new = version("TEST_NPU_VCL", VERSION(7, 10)) > VERSION(7, 5);
    const char *options = is_new ? "NPU_PLATFORM NPU_ENABLE_STRIDES_FOR" : "NPU_PLATFORM";
    return GIVE(len, text, options, strlen(options) + 1);
}
#endif
