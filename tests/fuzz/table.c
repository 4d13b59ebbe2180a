/* The reader of the recorder's tables, and the daemon's wording of what that finds. A table is too large to be an
 * input, so the input is a list of writes into one: a part, a place in it, and eight bytes. */
#include "table.h"

#include <assert.h>
#include <string.h>

#include "guard/measured.h"

typedef struct __attribute__((packed)) Write {
    uint8_t part;
    uint16_t place;
    char bytes[8];
} Write;

#define PART(name)                                                                                                     \
    { offsetof(Table, name), sizeof((Table){0}).name }

static void fill(Table *table, const char *text, size_t size) {
    static const struct {
        size_t start, size;
    } parts[] = {
        PART(keys),    PART(samples), PART(sites),
        PART(callers), PART(highs),   PART(marks),
        PART(names),   PART(stacks),  {offsetof(Table, magic), offsetof(Table, samples) - offsetof(Table, magic)}};
    for (Write write; size >= sizeof write; text += sizeof write, size -= sizeof write) {
        memcpy(&write, text, sizeof write);
        size_t part = write.part % COUNT_OF(parts), last = parts[part].size - sizeof write.bytes;
        size_t place = 4 * (size_t)write.place % (last + 1);
        memcpy((char *)table + parts[part].start + (write.part & 128 ? last - place : place), write.bytes, 8);
    }
}

/* One site of each kind has grown, so that a few writes reach all of the code. */
static void start(Table *table) {
    memset(table, 0, sizeof *table);
    table->magic = TABLE_MAGIC;
    table->started_tick = 1;
    table->marks[0].tick = 50;
    table->highs.tick = 80;
    snprintf(table->names + 1, sizeof table->names - 1, "train.py");
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        table->keys[kind] = 1;
        table->samples[kind] = (TableSample){.amount = 1e7F, .born_tick = 60, .site = (uint16_t)kind};
        table->sites[kind] = (TableSite){.place = {.lines = {{1, 7}}, .kind = (uint16_t)kind}, .used_tick = 60};
        table->highs.of_site[kind] = 1e7F;
        table->sites[kind].place.stack_hash = 1;
        table->stacks[kind].frames[0] = (TableFrame){1, 4096};
    }
}

static void check_breakdown(const Table *table, double bytes) {
    static Held held;
    memset(&held, 0, offsetof(Held, sites));
    held_add_table(table, &(HeldQuestion){bytes, bytes / 8, bytes / 4, 5, 20}, &held);
    held_finish(&held);
    held_check(&held);
    CLEANUP(breakdown_destroy) Breakdown *breakdown = measured_breakdown(&held, bytes, bytes / 4, 0);
    breakdown_bound(breakdown);
    double sum = breakdown->unattributed_bytes;
    FOR_EACH_ITEM (BreakdownSite, site, &breakdown->sites)
        sum += site->bytes;
    assert(sum == breakdown->total_bytes && breakdown->unattributed_bytes >= 0);
}

void fuzz_table(char *text, size_t size) {
    static Table table;
    static TableGrowth growth;
    start(&table);
    fill(&table, text, size);
    check_breakdown(&table, 1e7 * (double)(1 + size % 5));
    memset(&growth, 0, sizeof growth);
    table_add_growth(&table, &(TableQuestion){10, size % 2, (double)(size % 3 * 10)}, &growth);
    table_growth_check(&growth);
    Observed observed = {.kind = KIND_MALLOC, .seconds = 10, .grown = 4e7, .shared_share = (double)(size % 3) / 2};
    CLEANUP(cause_destroy) Cause *cause = measured_cause(&growth, &observed) ?: measured_nothing(&growth, &observed);
    assert(cause->locations.count <= CAUSE_MAX_LOCATIONS && !(cause->explained_share > 1));
    json_decref(must(measured_for_probe(cause, &growth, &observed)));
}
