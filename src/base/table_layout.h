/* The table that the recorder keeps inside a job, in shared memory. Its reader trusts none of it. */
#pragma once

#include <stdint.h>

#define TABLE_MAGIC UINT64_C(0x3330626174626c) /* a new layout needs a new one */
#define TABLE_FILE_NAME "leakbrake-table"

#define TABLE_WAYS 8 /* slots in a bucket, of samples and of sites */
#define TABLE_SAMPLES 16384
#define TABLE_SITES 2048
#define TABLE_CALLERS 512
#define TABLE_NAME_BYTES (96 << 10)
#define TABLE_LINES 4
#define TABLE_FRAMES 16

/* Times are ticks of CLOCK_MONOTONIC. */
#define TABLE_TICKS_PER_S 4
/* Level n has the marks of the last two multiples of 2^n ticks, so there is one of about any age up to 9 hours. */
#define TABLE_MARK_LEVELS 17
#define TABLE_MARKS (2 * TABLE_MARK_LEVELS)

typedef enum TableKind {
    KIND_MALLOC,
    KIND_MMAP,
    KIND_SHARED, /* a mapping of shared memory. The kinds up to here are in bytes, and the rest are counts. */
    KIND_DESCRIPTOR,
    KIND_THREAD,
    KIND_CHILD,
    KIND_SEGMENT, /* of named shared memory */
    KIND_COUNT,
} TableKind;

/* A name is an offset into `names`, and 0 stands for none. */
typedef struct TableLine {
    uint32_t file, line;
} TableLine;

/* Where something was made. */
typedef struct TablePlace {
    TableLine lines[TABLE_LINES]; /* of the user's own code, innermost first */
    TableLine thread_start;       /* where the user's code started that thread */
    uint32_t package;             /* the Python package that the innermost of the lines had called */
    uint16_t caller;              /* the native code that asked for it: an index into `callers` */
    uint16_t kind;
    uint64_t stack_hash; /* of its native frames; 0 if they are not recorded */
} TablePlace;

/* A call in native code. */
typedef struct TableFrame {
    uint32_t object; /* "BUILD_ID:PATH" of the program or library; 0 after the last frame */
    uint32_t offset; /* of the return address */
} TableFrame;

typedef struct TableStack {
    TableFrame frames[TABLE_FRAMES]; /* innermost first */
} TableStack;

typedef struct TableSite {
    TablePlace place;
    double live;
    uint32_t samples;   /* that are live */
    uint32_t used_tick; /* 0 if the slot is free */
} TableSite;

#define TABLE_RESIDENT_UNKNOWN (-1.0F)

typedef struct TableSample {
    float amount;   /* that it stands for */
    float resident; /* of a whole block: the most bytes that were found in memory */
    uint32_t born_tick;
    uint16_t site;
    uint16_t is_whole : 1;   /* the amount is the size of this very block */
    uint16_t is_zeroed : 1;  /* so a page that has only been read seems resident, and takes no memory */
    uint16_t is_settled : 1; /* `resident` did not rise at the last check */
} TableSample;

/* The latest request that could not be met. */
typedef struct TableShortage {
    TablePlace place;
    TableStack stack;
    double bytes, capacity; /* what was asked for, and the size of the file system if it is shared memory */
    uint32_t tick, count;
} TableShortage;

typedef struct TableCaller {
    uint64_t address;
    uint32_t library, is_named;
} TableCaller;

/* The most that there has been so far. Unlike live amounts, these do not swing with each step. */
typedef struct TableHighs {
    uint32_t tick, has_heap;
    double heap, heap_in_use; /* of glibc's malloc */
    float of_site[TABLE_SITES];
} TableHighs;

typedef struct __attribute__((aligned(4096))) Table {
    uint64_t keys[TABLE_SAMPLES]; /* an address, or a kind and a number; 0 if the slot is free */
    uint64_t magic;
    uint32_t started_tick, name_bytes;
    double earlier_bytes;       /* that the process held when it was attached to; otherwise 0 */
    TableShortage failed;       /* an allocation */
    TableShortage overextended; /* a mapping of more shared memory than there was room for; using it all is a SIGBUS */
    TableSample samples[TABLE_SAMPLES];
    TableSite sites[TABLE_SITES];
    TableStack stacks[TABLE_SITES]; /* of the sites that have a stack_hash */
    TableCaller callers[TABLE_CALLERS];
    TableHighs highs, marks[TABLE_MARKS];
    char names[TABLE_NAME_BYTES];
} Table;
