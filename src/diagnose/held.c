#include "diagnose/held.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define MIN_SITE_BYTES (128 * KIB)

/* The kernel says how much a process holds. That is handed out to its blocks in this order. */
typedef enum Certainty {
    WRITTEN,
    READ_OR_WRITTEN, /* resident pages of a large block of zeros */
    UNCHECKED,       /* the rest of a block that is new, or is being filled */
    CERTAINTIES,
} Certainty;

typedef struct Amounts {
    double of[CERTAINTIES];
} Amounts;

static void add_sample(Amounts *amounts, const TableSample *sample) {
    double amount = table_bounded(sample->amount), resident = fmin(table_bounded(sample->resident), amount);
    if (!sample->is_whole || (amount < TABLE_MIN_RESERVATION && sample->resident < 0)) {
        amounts->of[WRITTEN] += amount;
        return;
    }
    amounts->of[sample->is_zeroed && amount >= TABLE_MIN_RESERVATION ? READ_OR_WRITTEN : WRITTEN] += resident;
    amounts->of[UNCHECKED] += sample->is_settled ? 0 : amount - resident;
}

/* Turns sums into the share of each that there is memory for. Returns what is left. */
static double hand_out(Amounts *sums, double bytes) {
    for (Certainty certainty = 0; certainty < CERTAINTIES; certainty++) {
        double sum = sums->of[certainty], given = fmin(sum, bytes);
        sums->of[certainty] = sum > 0 ? given / sum : 0;
        bytes -= given;
    }
    return bytes;
}

static void copy_lines(SourceLine lines[static HELD_MAX_LINES], const Table *table, const TablePlace *place) {
    for (size_t i = 0; i < HELD_MAX_LINES; i++)
        table_copy_line(&lines[i], table, place->lines[i]);
}

static void describe(HeldSite *site, const Table *table, const TablePlace *place) {
    char package[64], native_path[512];
    table_copy_name(package, sizeof package, table, place->package);
    table_copy_library(native_path, sizeof native_path, table, place);
    const char *installed = strstr(native_path, "-packages/");
    if (!*package && installed) /* "numpy" says more than "_multiarray_umath.cpython-312-x86_64-linux-gnu.so" */
        snprintf(package, sizeof package, "%.*s", (int)strcspn(strchr(installed, '/') + 1, "/."),
                 strchr(installed, '/') + 1);
    snprintf(site->library, sizeof site->library, "%s", table_library_name(package, native_path) ?: "");
    site->is_of_package = *package != '\0';
    copy_lines(site->lines, table, place);
}

/* What has no line of the user's is told apart by its library, and outside a Python package by its native frames. */
static bool is_same(const HeldSite *a, const HeldSite *b) {
    if (a->is_shared != b->is_shared || a->lines[0].line != b->lines[0].line)
        return false;
    return a->lines[0].line
               ? strcmp(a->lines[0].file, b->lines[0].file) == 0
               : strcmp(a->library, b->library) == 0 && (a->is_of_package || native_is_same(&a->native, &b->native));
}

/* In a full list it takes the place of the smallest. */
static void merge(Held *held, const HeldSite *part) {
    HeldSite *smallest = held->sites;
    for (HeldSite *site = held->sites; site < held->sites + held->count; site++) {
        smallest = site->bytes < smallest->bytes ? site : smallest;
        if (!is_same(site, part))
            continue;
        double bytes = site->bytes + part->bytes, risen = site->risen + part->risen, by_age[HELD_AGES];
        for (size_t i = 0; i < HELD_AGES; i++)
            by_age[i] = site->by_age[i] + part->by_age[i];
        uint32_t processes = site->processes + (site->last_table != part->last_table);
        if (part->largest_part > site->largest_part)
            *site = *part;
        site->bytes = bytes;
        site->risen = risen;
        memcpy(site->by_age, by_age, sizeof by_age);
        site->processes = processes;
        site->last_table = part->last_table;
        return;
    }
    if (held->count < HELD_GATHERED_SITES)
        held->sites[held->count++] = *part;
    else if (part->bytes > smallest->bytes)
        *smallest = *part;
}

static void take_shortage(Shortage *latest, const Table *table, const TableShortage *shortage) {
    double at_s = ((double)shortage->tick - 1) / TABLE_TICKS_PER_S;
    if (shortage->count == 0 || at_s <= latest->at_s)
        return;
    *latest = (Shortage){.at_s = at_s, .bytes = shortage->bytes, .capacity = shortage->capacity};
    copy_lines(latest->lines, table, &shortage->place);
    table_copy_stack(&latest->native, table, &shortage->stack, TABLE_FRAMES);
}

/* Blocks that nobody has written to are left out, as far as that is known. */
static void add_ages(const Table *table, const HeldQuestion *question, float by_age[][HELD_AGES]) {
    for (size_t i = 0; i < TABLE_SAMPLES; i++) {
        const TableSample *sample = &table->samples[i];
        double born_s = ((double)sample->born_tick - 1) / TABLE_TICKS_PER_S;
        double part = HELD_AGES * (born_s - question->from_s) / (question->to_s - question->from_s);
        if (table->keys[i] && sample->site < TABLE_SITES && part >= 0 && part < HELD_AGES)
            by_age[sample->site][(int)part] +=
                (float)table_bounded(sample->is_whole && sample->resident >= 0 ? sample->resident : sample->amount);
    }
}

/* The latest from no later than that time, or NULL. */
static const TableHighs *mark_before(const Table *table, double at_s) {
    const TableHighs *chosen = NULL;
    for (const TableHighs *mark = table->marks; mark < table->marks + (size_t)TABLE_MARKS; mark++)
        if (mark->tick > 0 && mark->tick <= at_s * TABLE_TICKS_PER_S + 1 && (!chosen || mark->tick > chosen->tick))
            chosen = mark;
    return chosen;
}

/* Several processes may map the same shared memory. It goes to the first, which is usually the one that made it. */
void held_add_table(const Table *table, const HeldQuestion *question, Held *held) {
    if (table->magic != TABLE_MAGIC)
        return;
    held->tables++;
    take_shortage(&held->failed, table, &table->failed);
    take_shortage(&held->overextended, table, &table->overextended);
    Amounts of_site[TABLE_SITES] = {0}, private = {0}, shared = {0};
    for (size_t i = 0; i < TABLE_SAMPLES; i++) {
        const TableSample *sample = &table->samples[i];
        if (!table->keys[i] || sample->site >= TABLE_SITES || table->sites[sample->site].place.kind > KIND_SHARED)
            continue;
        add_sample(&of_site[sample->site], sample);
        add_sample(table->sites[sample->site].place.kind == KIND_SHARED ? &shared : &private, sample);
    }
    double rest = hand_out(&private, question->anonymous_bytes), freed = fmin(rest, question->freed_heap_bytes);
    held->freed_heap_bytes += freed;
    held->earlier_bytes += fmin(rest - freed, table_bounded(table->earlier_bytes));
    held->shared_bytes =
        question->shared_bytes - hand_out(&shared, fmax(question->shared_bytes - held->shared_bytes, 0));
    double bytes[TABLE_SITES] = {0};
    for (size_t i = 0; i < TABLE_SITES; i++)
        for (Certainty certainty = 0; certainty < CERTAINTIES; certainty++)
            bytes[i] +=
                of_site[i].of[certainty] * (table->sites[i].place.kind == KIND_SHARED ? shared : private).of[certainty];
    size_t depth = table_choose_depth(table, bytes);
    float by_age[TABLE_SITES][HELD_AGES] = {{0}};
    add_ages(table, question, by_age);
    const TableHighs *mark = mark_before(table, (question->from_s + question->to_s) / 2);
    HeldSite part = {.processes = 1, .last_table = held->tables};
    for (size_t i = 0; i < TABLE_SITES; i++) {
        if (bytes[i] < MIN_SITE_BYTES)
            continue;
        part.is_shared = table->sites[i].place.kind == KIND_SHARED;
        part.largest_part = part.bytes = bytes[i];
        part.risen = table_bounded(table->highs.of_site[i] - (mark ? mark->of_site[i] : 0));
        for (size_t age = 0; age < HELD_AGES; age++)
            part.by_age[age] = by_age[i][age];
        table_copy_site_stack(&part.native, table, i, depth);
        describe(&part, table, &table->sites[i].place);
        merge(held, &part);
    }
}

/* Not qsort, which may ask the kernel for the machine's size, and the reader may not. */
size_t held_finish(Held *held) {
    HeldSite *end = held->sites + held->count;
    held->count = held->count < HELD_MAX_SITES ? held->count : HELD_MAX_SITES;
    for (HeldSite *site = held->sites; site < held->sites + held->count; site++) {
        HeldSite *largest = site;
        for (HeldSite *other = site; other < end; other++)
            largest = other->bytes > largest->bytes ? other : largest;
        HeldSite moved = *site;
        *site = *largest;
        *largest = moved;
    }
    return offsetof(Held, sites) + held->count * sizeof(HeldSite);
}

void held_regroup(Held *held) {
    uint32_t count = held->count;
    held->count = 0;
    for (uint32_t i = 0; i < count; i++) {
        HeldSite part = held->sites[i];
        part.last_table = 0; /* the same processes have both parts */
        merge(held, &part);
    }
}

static void check_lines(SourceLine lines[static HELD_MAX_LINES]) {
    for (size_t i = 0; i < HELD_MAX_LINES; i++)
        source_line_check(&lines[i]);
}

static void check_shortage(Shortage *shortage) {
    shortage->at_s = table_bounded(shortage->at_s);
    shortage->bytes = table_bounded(shortage->bytes);
    shortage->capacity = table_bounded(shortage->capacity);
    check_lines(shortage->lines);
    native_check(&shortage->native);
}

void held_check(Held *held) {
    check_shortage(&held->failed);
    check_shortage(&held->overextended);
    held->freed_heap_bytes = table_bounded(held->freed_heap_bytes);
    held->shared_bytes = table_bounded(held->shared_bytes);
    held->earlier_bytes = table_bounded(held->earlier_bytes);
    held->count = held->count < HELD_MAX_SITES ? held->count : HELD_MAX_SITES;
    for (HeldSite *site = held->sites; site < held->sites + held->count; site++) {
        site->bytes = table_bounded(site->bytes);
        site->risen = table_bounded(site->risen);
        for (size_t age = 0; age < HELD_AGES; age++)
            site->by_age[age] = table_bounded(site->by_age[age]);
        site->processes = site->processes <= INT16_MAX ? site->processes : 1;
        site->library[sizeof site->library - 1] = '\0';
        check_lines(site->lines);
        native_check(&site->native);
    }
}
