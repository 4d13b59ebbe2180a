#include "diagnose/table.h"

#include <math.h>
#include <string.h>

#define MIN_OLDER_SHARE 0.2

static void describe(Site *site, const Table *table, size_t index, size_t depth, double grown) {
    const TablePlace *place = &table->sites[index].place;
    table_copy_site_stack(&site->native, table, index, depth);
    site->kind = place->kind <= KIND_SHARED ? KIND_MALLOC : place->kind;
    site->grown = site->largest_part = grown;
    for (size_t i = 0; i < TABLE_LINES; i++)
        table_copy_line(&site->lines[i], table, place->lines[i]);
    table_copy_line(&site->thread_start, table, place->thread_start);
    table_copy_name(site->package, sizeof site->package, table, place->package);
    table_copy_library(site->library, sizeof site->library, table, place);
}

/* What has no line of the user's is told apart by its package and library, or else by its native frames. */
static bool is_same(const Site *a, const Site *b) {
    if (a->kind != b->kind || a->lines[0].line != b->lines[0].line)
        return false;
    return a->lines[0].line ? strcmp(a->lines[0].file, b->lines[0].file) == 0
                            : strcmp(a->package, b->package) == 0 && strcmp(a->library, b->library) == 0 &&
                                  (*a->package || native_is_same(&a->native, &b->native));
}

/* In a full list it takes the place of the smallest of its kind, or else of the smallest in bytes. */
static void merge(TableGrowth *growth, const Site *part) {
    Site *smallest = NULL;
    bool has_kind = false;
    for (Site *site = growth->sites; site < growth->sites + growth->count; site++) {
        double sum = site->grown + part->grown;
        if (is_same(site, part)) {
            if (part->largest_part > site->largest_part)
                *site = *part;
            site->grown = sum;
            return;
        }
        has_kind = has_kind || site->kind == part->kind;
    }
    for (Site *site = growth->sites; site < growth->sites + growth->count; site++)
        if (site->kind == (has_kind ? part->kind : KIND_MALLOC) && (!smallest || site->grown < smallest->grown))
            smallest = site;
    if (growth->count < GROWTH_MAX_SITES)
        growth->sites[growth->count++] = *part;
    else if (smallest && (!has_kind || part->grown > smallest->grown))
        *smallest = *part;
}

/* NULL if nothing has happened since then. */
static const TableHighs *choose_mark(const Table *table, const TableQuestion *question) {
    static const TableHighs at_start = {.has_heap = true};
    double since = question->since_s * TABLE_TICKS_PER_S + 1;
    if (since < table->started_tick && !question->includes_start) /* the first half of its life may be its start-up */
        since = ((double)table->started_tick + table->highs.tick) / 2;
    const TableHighs *chosen = question->includes_start ? &at_start : NULL;
    for (const TableHighs *mark = table->marks; mark < table->marks + (size_t)TABLE_MARKS; mark++) {
        if (mark->tick == 0 || (question->includes_start ? mark->tick > since : mark->tick < since))
            continue;
        if (!chosen || (question->includes_start ? mark->tick > chosen->tick : mark->tick < chosen->tick))
            chosen = mark;
    }
    return chosen;
}

static double resident_amount(const TableSample *sample, TableKind kind) {
    double amount = table_bounded(sample->amount);
    if (kind > KIND_SHARED || !sample->is_whole)
        return amount;
    if (sample->resident >= 0)
        return fmin(sample->resident, amount);
    return kind != KIND_MALLOC && amount >= TABLE_MIN_RESERVATION ? 0 : amount;
}

/* Under noise, a site's blocks count only as far as the older half of the time has some too. */
static void add_up_since(const Table *table, double first_tick, const TableQuestion *question,
                         double amounts[static TABLE_SITES]) {
    double last_tick = question->until_s > 0 ? question->until_s * TABLE_TICKS_PER_S + 1 : INFINITY;
    double older[TABLE_SITES] = {0};
    for (size_t i = 0; i < TABLE_SAMPLES; i++) {
        const TableSample *sample = &table->samples[i];
        if (!table->keys[i] || sample->site >= TABLE_SITES || sample->born_tick < first_tick ||
            sample->born_tick > last_tick)
            continue;
        double amount = resident_amount(sample, table->sites[sample->site].place.kind);
        amounts[sample->site] += amount;
        older[sample->site] += sample->born_tick <= (first_tick + last_tick) / 2 ? amount : 0;
    }
    for (size_t i = 0; i < TABLE_SITES; i++)
        amounts[i] = fmin(amounts[i], older[i] / MIN_OLDER_SHARE);
}

/* A site has grown by what it has made since the mark and still holds, as far as that has raised its high. The first
 * leaves out start-up, and the second each step's temporaries and the teeth of a sawtooth. */
void table_add_growth(const Table *table, const TableQuestion *question, TableGrowth *growth) {
    const TableHighs *mark = table->magic == TABLE_MAGIC ? choose_mark(table, question) : NULL;
    if (!mark)
        return;
    double from_s = (fmax(mark->tick, table->started_tick) - 1) / TABLE_TICKS_PER_S, young[TABLE_SITES] = {0};
    growth->from_s = growth->from_s > 0 ? fmin(growth->from_s, from_s) : from_s;
    growth->is_late |= table->earlier_bytes > 0;
    if (mark->has_heap && table->highs.has_heap && !(mark->tick == 0 && table->earlier_bytes > 0))
        growth->freed_heap_bytes +=
            table_bounded(table->highs.heap - mark->heap - table_bounded(table->highs.heap_in_use - mark->heap_in_use));
    add_up_since(table, mark->tick, question, young);
    for (size_t i = 0; i < TABLE_SITES; i++)
        young[i] = fmin(young[i], table_bounded(table_bounded(table->highs.of_site[i]) - mark->of_site[i]));
    size_t depth = table_choose_depth(table, young);
    Site part;
    for (size_t i = 0; i < TABLE_SITES; i++) {
        const TableSite *site = &table->sites[i];
        double high = table_bounded(table->highs.of_site[i]), grown = young[i];
        if (site->place.kind == KIND_MALLOC && site->used_tick >= mark->tick &&
            (site->place.lines[0].file || site->place.stack_hash) && high > growth->busiest.grown)
            describe(&growth->busiest, table, i, depth, high);
        if (!(grown > 0) || site->place.kind >= KIND_COUNT)
            continue;
        describe(&part, table, i, depth, grown);
        growth->grown_bytes += part.kind == KIND_MALLOC ? grown : 0;
        merge(growth, &part);
    }
}

void table_regroup(TableGrowth *growth) {
    size_t count = growth->count;
    growth->count = 0;
    for (size_t i = 0; i < count; i++) {
        Site part = growth->sites[i];
        merge(growth, &part);
    }
}

static void check_site(Site *site) {
    site->grown = table_bounded(site->grown);
    for (size_t i = 0; i < TABLE_LINES; i++)
        source_line_check(&site->lines[i]);
    source_line_check(&site->thread_start);
    native_check(&site->native);
    site->package[sizeof site->package - 1] = site->library[sizeof site->library - 1] = '\0';
}

void table_growth_check(TableGrowth *growth) {
    growth->from_s = table_bounded(growth->from_s);
    growth->grown_bytes = table_bounded(growth->grown_bytes);
    growth->freed_heap_bytes = table_bounded(growth->freed_heap_bytes);
    growth->count = growth->count < GROWTH_MAX_SITES ? growth->count : GROWTH_MAX_SITES;
    check_site(&growth->busiest);
    for (size_t i = 0; i < growth->count; i++)
        check_site(&growth->sites[i]);
}

const Site *table_largest_site(const TableGrowth *growth, TableKind kind, const Site *except) {
    const Site *largest = NULL;
    for (const Site *site = growth->sites; site < growth->sites + growth->count; site++)
        if (site->kind == kind && site != except && (!largest || site->grown > largest->grown))
            largest = site;
    return largest;
}
