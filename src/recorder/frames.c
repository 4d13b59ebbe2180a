#include "recorder/frames.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "recorder/python.h"

/* Offsets in Python's structs, on 64-bit machines. Each is named after the member in Python's headers. */
typedef struct Layout {
    int version;
    bool is_free_threaded;
    /* From the thread's state to its innermost frame, in one step or two. */
    short frame, then_current_frame;
    short previous, code, instruction, owner; /* of a frame; `owner` is 0 where all frames are Python's */
    short filename, firstlineno, linetable, code_adaptive;
    short ascii_data, compact_data; /* of a string */
} Layout;

#define NO_STEP (-1)

// clang-format off
static const Layout layouts[] = {
    {309, false, 24, NO_STEP, 24, 32, 104,  0, 104, 40, 120,   0, 48, 72},
    {310, false, 24, NO_STEP, 24, 32,  96,  0, 104, 40, 120,   0, 48, 72},
    {311, false, 56,       8, 48, 32,  56,  0, 112, 72, 136, 184, 48, 72},
    {312, false, 56,       0,  8,  0,  56, 70, 112, 68, 136, 192, 40, 56},
    {313, false, 72, NO_STEP,  8,  0,  56, 70, 112, 68, 136, 200, 40, 56},
    {314, false, 72, NO_STEP,  8,  0,  56, 74, 112, 68, 136, 208, 40, 56},
    {314, true,  72, NO_STEP,  8,  0,  56, 78, 128, 84, 152, 232, 56, 72},
};
// clang-format on

/* These count from the end of an object's header, which is longer in a free-threaded build. */
#define HEADER_BYTES(layout) ((layout)->is_free_threaded ? 32 : 16)
#define STRING_STATE 16
#define BYTES_DATA 16
/* A free-threaded build has a copy of the bytecode for each thread. */
#define FRAME_TLBC_INDEX 72
#define CODE_TLBC 224
#define FIRST_C_OWNER 3
#define STACK_REFERENCE_TAGS ((uintptr_t)3)

#define AT(Type, base, offset) (*(Type const *)((base) + (offset)))

static const Layout *layout;
static bool is_on;

static bool has_type(const char *object, const char *type) {
    return object && AT(char *, object, HEADER_BYTES(layout) - (int)sizeof(void *)) == type;
}

static const char *code_of(const char *frame) {
    const char *code = AT(char *, frame, layout->code);
    return code - ((uintptr_t)code & STACK_REFERENCE_TAGS);
}

static const char *innermost_frame(void) {
    const char *state = PyGILState_GetThisThreadState(), *frame = state ? AT(char *, state, layout->frame) : NULL;
    return frame && layout->then_current_frame != NO_STEP ? AT(char *, frame, layout->then_current_frame) : frame;
}

bool frames_next(Frame *frame) {
    if (!frame->at && !(is_on && Py_IsInitialized()))
        return false;
    for (const char *at = frame->at ? AT(char *, frame->at, layout->previous) : innermost_frame(); at;
         at = AT(char *, at, layout->previous)) {
        if (layout->owner && at[layout->owner] >= FIRST_C_OWNER)
            continue;
        const char *code = code_of(at);
        if (has_type(code, PyCode_Type) && has_type(AT(char *, code, layout->filename), PyUnicode_Type)) {
            *frame = (Frame){at, code, AT(char *, code, layout->filename)};
            return true;
        }
    }
    return false;
}

/* In bytes from the start of the bytecode. */
static long instruction_offset(const Frame *frame) {
    if (layout->version < 311)
        return (long)AT(int, frame->at, layout->instruction) * (layout->version == 310 ? 2 : 1);
    const char *start = frame->code + layout->code_adaptive;
    if (layout->is_free_threaded) {
        const char *copies = AT(char *, frame->code, CODE_TLBC);
        int index = AT(int, frame->at, FRAME_TLBC_INDEX);
        start =
            index > 0 && index < AT(long, copies, 0) ? AT(char *, copies, sizeof(long) * (1 + (size_t)index)) : start;
    }
    return (long)((uintptr_t)AT(char *, frame->at, layout->instruction) - (uintptr_t)start);
}

/* Before 3.11: pairs of a number of bytes and a change of line. In 3.9 the change comes after those bytes. */
static int line_from_pairs(const uint8_t *at, const uint8_t *end, long offset) {
    int line = 0;
    for (; at + 1 < end && offset >= 0; at += 2) {
        offset -= at[0];
        if (layout->version == 309 ? offset >= 0 : (int8_t)at[1] != INT8_MIN)
            line += (int8_t)at[1];
    }
    return line;
}

/* From 3.11 on: each entry starts with a byte that has its top bit set, a form, and a number of instructions. */
static int line_from_entries(const uint8_t *at, const uint8_t *end, long offset) {
    enum { ONE_LINE = 10, NO_COLUMNS = 13, NO_LINE = 15, START = 128, MORE = 64, MAX_SHIFT = 24 };
    int line = 0;
    while (at < end && offset >= 0) {
        int form = *at >> 3 & 15;
        offset -= 2L * ((*at++ & 7) + 1);
        if (form >= ONE_LINE && form < NO_COLUMNS)
            line += form - ONE_LINE;
        if (form >= NO_COLUMNS && form < NO_LINE) {
            int change = 0;
            for (int shift = 0, more = 1; more && at < end && shift <= MAX_SHIFT; shift += 6) {
                change |= (*at & (MORE - 1)) << shift;
                more = *at++ & MORE;
            }
            line += change & 1 ? -(change >> 1) : change >> 1;
        }
        while (at < end && !(*at & START))
            at++;
    }
    return line;
}

uint32_t frame_line(const Frame *frame) {
    const char *table = AT(char *, frame->code, layout->linetable);
    if (!has_type(table, PyBytes_Type))
        return 0;
    const uint8_t *at = (const uint8_t *)table + HEADER_BYTES(layout) + BYTES_DATA,
                  *end = at + AT(long, table, HEADER_BYTES(layout));
    int line = (layout->version < 311 ? line_from_pairs : line_from_entries)(at, end, instruction_offset(frame));
    return (uint32_t)(AT(int, frame->code, layout->firstlineno) + line);
}

typedef struct String {
    const char *data;
    size_t length, width;
} String;

static String string_of(const char *object) {
    unsigned state = AT(unsigned, object, HEADER_BYTES(layout) + STRING_STATE) >> (layout->is_free_threaded ? 8 : 2);
    bool is_compact = state & 8, is_ascii = state & 16;
    return (String){object + (is_ascii ? layout->ascii_data : layout->compact_data),
                    is_compact ? (size_t)AT(long, object, HEADER_BYTES(layout)) : 0, state & 7};
}

uint64_t frame_file_hash(const Frame *frame) {
    String name = string_of(frame->filename);
    size_t size = name.length * name.width;
    uint64_t tail[2] = {0, 0};
    if (size >= sizeof tail)
        memcpy(tail, name.data + size - sizeof tail, sizeof tail);
    else
        memcpy(tail, name.data, size);
    const uint64_t factor = UINT64_C(0x9e3779b97f4a7c15);
    return ((((uintptr_t)frame->filename + size) * factor ^ tail[0]) * factor ^ tail[1]) * factor;
}

/* A byte that is not UTF-8 is a lone surrogate in Python. */
static size_t encode(uint32_t code, char bytes[static 4]) {
    size_t count = code < 0x80 || (code >= 0xdc80 && code <= 0xdcff) ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t i = count; i-- > 1; code >>= 6)
        bytes[i] = (char)(0x80 | (code & 0x3f));
    bytes[0] = (char)(count == 1 ? code : 0xf00U >> count | code);
    return count;
}

size_t frame_file(const Frame *frame, char *buffer, size_t size) {
    String name = string_of(frame->filename);
    char *end = buffer + size - 1, *at = end;
    for (size_t i = name.length; i-- > 0 && at - buffer >= 4;) {
        uint32_t code = name.width == 1   ? ((const uint8_t *)name.data)[i]
                        : name.width == 2 ? ((const uint16_t *)name.data)[i]
                                          : ((const uint32_t *)name.data)[i];
        char bytes[4];
        size_t count = encode(code, bytes);
        memcpy(at -= count, bytes, count);
    }
    memmove(buffer, at, (size_t)(end - at));
    buffer[end - at] = '\0';
    return (size_t)(end - at);
}

static bool is_mapped(const char *address) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    return address && msync((char *)address - (uintptr_t)address % page, page, MS_ASYNC) == 0;
}

/* A build with other offsets is found out before any pointer that may be wrong is followed. */
static bool fits(const char *code, int line) {
    const char *state = PyGILState_GetThisThreadState();
    if (!state || !is_mapped(AT(char *, state, layout->frame)))
        return false;
    const char *frame = innermost_frame();
    if (!is_mapped(frame) || code_of(frame) != code || !has_type(code, PyCode_Type))
        return false;
    const char *filename = AT(char *, code, layout->filename);
    return is_mapped(filename) && has_type(filename, PyUnicode_Type) &&
           is_mapped(AT(char *, code, layout->linetable)) &&
           frame_line(&(Frame){frame, code, filename}) == (uint32_t)line;
}

bool frames_start(int version, bool is_free_threaded, const void *code, int line) {
    is_on = false;
    for (size_t i = 0; i < sizeof layouts / sizeof *layouts && !is_on; i++) {
        layout = &layouts[i];
        is_on = layout->version == version && layout->is_free_threaded == is_free_threaded && fits(code, line);
    }
    return is_on;
}

void frames_stop(void) {
    is_on = false;
}
