#include "guard/measured.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

/* Less than this is within the noise of sampling. */
#define MIN_BYTES MIB
#define MIN_COUNT 3
/* Sites that explain less of the growth are not named at all. With less than the second, the cause is called partial.
 */
#define MIN_SHARE 0.1
#define MAIN_SHARE 0.5
/* Another line is named beside the first if it has this share of the first's growth. */
#define SECOND_LINE_SHARE 0.25
/* Freed heap is the cause only if live blocks explain less than this. Blocks that stay always pin some. */
#define MAX_LIVE_SHARE_OF_FRAGMENTATION 0.2
/* Threads that allocate little are the cause from this many on. */
#define MIN_IDLE_THREADS 16
#define MIN_STEPS 2
/* Smaller sites are left in a breakdown's remainder. */
#define MIN_SITE_SHARE 0.002

static double share_of(double amount, const Observed *observed) {
    return observed->grown > 0 ? fmin(amount / observed->grown, 1) : 0;
}

static Cause *begin(const char *kind, double share, const char *advice) {
    Cause *cause = fields_create(&cause_schema);
    snprintf(cause->kind, sizeof cause->kind, "%s", kind);
    cause->explained_share = share;
    cause->taken_unix_s = clock_unix_s();
    field_set_text(&cause->advice, advice);
    return cause;
}

static Cause *finish(Cause *cause, Text summary) {
    field_set_text(&cause->summary, summary.text);
    return cause;
}

void measured_note_if_partial(Cause *cause) {
    Text summary = {""};
    text_append(&summary, "%s This is a partial cause: most of the growth is elsewhere.", cause->summary);
    if (cause->explained_share < MAIN_SHARE && strcmp(cause->kind, "unknown") != 0)
        finish(cause, summary);
}

static void add_native(Cause *cause, const Site *site) {
    field_set_text(&cause->function, site->native.function[0] ? site->native.function : NULL);
    native_frames_set(&cause->native_frames, site->native.frames);
}

static void add_lines(Cause *cause, const Site *site, size_t count) {
    for (size_t i = 0; i < count; i++)
        cause_add_location(cause, site->lines[i].file, site->lines[i].line);
}

/* "2 MiB per step", or "40 MiB in 20 s". */
static Text pace_of(double bytes, const Observed *observed) {
    Text text = {""};
    bytes = fmin(bytes, observed->grown);
    if (observed->steps >= MIN_STEPS && !observed->is_sprint)
        text_append(&text, "%s per step", size_phrase(bytes / observed->steps).text);
    else
        text_append(&text, "%s in %s", size_phrase(bytes).text, duration_phrase(observed->seconds).text);
    return text;
}

static Cause *of_native_function(const Observed *observed, const Site *site) {
    Text advice = {""}, summary = {""};
    text_append(&advice, "%s%s",
                observed->is_sprint ? "Work in smaller pieces, or keep less of each."
                                    : "Free what is allocated there once it has been used, or bound what keeps it.",
                site->lines[0].line ? "" : " A build with -g gets the file and line too.");
    Cause *cause = begin("native", share_of(site->grown, observed), advice.text);
    add_lines(cause, site, TABLE_LINES);
    add_native(cause, site);
    field_set_text(&cause->library, site->library);
    text_append(&summary, "%.0f%% of the growth (%s) is allocated by %s, in %s, and is still held.",
                100 * cause->explained_share, pace_of(site->grown, observed).text, cause->function, cause->library);
    return finish(cause, summary);
}

static Cause *of_allocation(const TableGrowth *growth, const Observed *observed, const Site *site) {
    const Site *second = table_largest_site(growth, KIND_MALLOC, site);
    bool has_second =
        second && second->lines[0].line && site->lines[0].line && second->grown > SECOND_LINE_SHARE * site->grown;
    double bytes = site->grown + (has_second ? second->grown : 0);
    Cause *cause = begin("allocation", share_of(bytes, observed),
                         observed->is_sprint ? "Work in smaller pieces, or keep less of each."
                                             : "Let go of what is made there once it has been used.");
    add_lines(cause, site, 1);
    if (has_second)
        add_lines(cause, second, 1);
    add_lines(cause, site, TABLE_LINES);
    add_native(cause, site);
    field_set_text(&cause->library, table_library_name(site->package, site->library));
    Text summary = {""};
    text_append(&summary, "%.0f%% of the growth (%s) is allocated %s", 100 * cause->explained_share,
                pace_of(bytes, observed).text,
                has_second            ? "on the first two lines"
                : site->lines[0].line ? "on this line"
                                      : "in a thread that runs none of your code");
    if (cause->library)
        text_append(&summary, ", through %s", cause->library);
    text_append(&summary, ", and is still held.");
    return finish(cause, summary);
}

static Cause *of_freed_heap(const TableGrowth *growth, const Observed *observed) {
    Cause *cause =
        begin("fragmentation", share_of(growth->freed_heap_bytes, observed),
              growth->busiest.native.function[0] ? "Use the same buffers again, or call malloc_trim() now and then. "
                                                   "MALLOC_MMAP_THRESHOLD_=131072 keeps large blocks out of the heap."
                                                 : "Keep no small tensor or array from each step: store .item() or "
                                                   ".tolist(), or write into one that is made "
                                                   "beforehand. `leakbrake trim` gives freed heap back, and "
                                                   "MALLOC_MMAP_THRESHOLD_=131072 keeps large blocks out "
                                                   "of it.");
    add_lines(cause, &growth->busiest, 1);
    add_native(cause, &growth->busiest);
    Text summary = {""};
    text_append(&summary,
                "%.0f%% of the growth (%s) is heap that has been freed, and that malloc cannot use again or give back, "
                "since small blocks stay in it.%s",
                100 * cause->explained_share, pace_of(growth->freed_heap_bytes, observed).text,
                cause->locations.count > 0 ? " This line makes the largest blocks." : "");
    return finish(cause, summary);
}

static Cause *of_copied_pages(const Observed *observed) {
    Cause *cause = begin(
        "copy_on_write", observed->copied_share,
        "Keep the data in a NumPy array, a tensor or an Arrow table, and not in a list or dict of Python objects.");
    Text summary = {""};
    text_append(&summary,
                "%.0f%% of the growth is pages that forked workers copy: using a Python object changes its reference "
                "count. It ends after at most %s more.",
                100 * cause->explained_share, size_phrase(observed->copyable_bytes).text);
    return finish(cause, summary);
}

static Cause *of_pile(const Site *site, const Observed *observed, double share) {
    static const struct {
        const char *kind, *what, *advice;
    } piles[KIND_COUNT] = {
        [KIND_DESCRIPTOR] = {"descriptors", "descriptors that are still open",
                             "Close each when you are done with it, or open it once and use it again."},
        [KIND_THREAD] = {"threads", "threads that have not ended",
                         "Give each thread a way to end, such as an event and a timeout on its queue, or start one and "
                         "use it again."},
        [KIND_CHILD] = {"processes", "processes that have not been waited for",
                        "End and wait for each: join(), wait(), or a `with` block around the pool."},
        [KIND_SEGMENT] = {"shared_memory", "segments of shared memory",
                          "Call unlink() on each segment after its last use; close() alone frees nothing."},
    };
    Cause *cause = begin(piles[site->kind].kind, share, piles[site->kind].advice);
    add_lines(cause, site, 2);
    field_set_text(&cause->library, site->package[0] ? site->package : NULL);
    Text summary = {""};
    text_append(&summary, "In %s, this line has made %.0f %s", duration_phrase(observed->seconds).text, site->grown,
                piles[site->kind].what);
    if (site->kind == KIND_SEGMENT)
        text_append(&summary, ", and %.0f%% of the growth is shared memory", 100 * share);
    text_append(&summary, ".");
    return finish(cause, summary);
}

static const Site *pile_of(const TableGrowth *growth, TableKind kind) {
    const Site *site = table_largest_site(growth, kind, NULL);
    return site && site->grown >= MIN_COUNT && site->lines[0].line ? site : NULL;
}

static Cause *of_threads(const Site *threads, const Site *memory, const Observed *observed) {
    Cause *cause = of_pile(threads, observed, share_of(memory->grown, observed));
    Text summary = {""};
    text_append(&summary, "%s What they have allocated is %.0f%% of the growth.", cause->summary,
                100 * cause->explained_share);
    field_set_text(&cause->summary, summary.text);
    field_set_text(&cause->holder, "threads that have not ended");
    add_lines(cause, memory, 1);
    return cause;
}

Cause *measured_cause(const TableGrowth *growth, const Observed *observed) {
    const Site *site = table_largest_site(growth, KIND_MALLOC, NULL), *threads = pile_of(growth, KIND_THREAD), *pile;
    if (observed->kind != KIND_MALLOC)
        return (pile = pile_of(growth, observed->kind)) ? of_pile(pile, observed, share_of(pile->grown, observed))
                                                        : NULL;
    if (observed->grown < MIN_BYTES)
        return NULL;
    double live_share = share_of(growth->grown_bytes, observed);
    if (observed->copied_share > MAIN_SHARE && live_share < MAIN_SHARE)
        return of_copied_pages(observed);
    if (observed->shared_share > MAIN_SHARE && (pile = pile_of(growth, KIND_SEGMENT)))
        return of_pile(pile, observed, observed->shared_share);
    if (share_of(growth->freed_heap_bytes, observed) > MAIN_SHARE && live_share < MAX_LIVE_SHARE_OF_FRAGMENTATION)
        return of_freed_heap(growth, observed);
    bool is_notable = site && site->grown >= MIN_BYTES && live_share >= MIN_SHARE;
    if (is_notable && threads && site->thread_start.line == threads->lines[0].line &&
        strcmp(site->thread_start.file, threads->lines[0].file) == 0)
        return of_threads(threads, site, observed);
    /* Their own memory is not in the tables, so their share is not known. */
    if (live_share < MAIN_SHARE && (pile = pile_of(growth, KIND_CHILD)) && !observed->is_sprint)
        return of_pile(pile, observed, NAN);
    if (live_share < MAIN_SHARE && threads && threads->grown >= MIN_IDLE_THREADS)
        return of_pile(threads, observed, NAN);
    if (!is_notable)
        return NULL;
    return site->native.function[0] ? of_native_function(observed, site) : of_allocation(growth, observed, site);
}

Cause *measured_nothing(const TableGrowth *growth, const Observed *observed) {
    Cause *cause = begin("unknown", 0,
                         "Look for a library with an allocator of its own, or for a process without Python, which only "
                         "`leakbrake run --native` records. `run --restart` gets round it.");
    Text summary = {""};
    text_append(&summary,
                "Nothing that was measured explains the %s of the last %s: live blocks are %.0f%% of it, freed heap "
                "%.0f%%, shared memory %.0f%% and pages copied by workers %.0f%%.",
                size_phrase(observed->grown).text, duration_phrase(observed->seconds).text,
                100 * share_of(growth->grown_bytes, observed), 100 * share_of(growth->freed_heap_bytes, observed),
                100 * observed->shared_share, 100 * observed->copied_share);
    return finish(cause, summary);
}

json_t *measured_for_probe(const Cause *cause, const TableGrowth *growth, const Observed *observed) {
    const Site *site = table_largest_site(growth, KIND_MALLOC, NULL);
    json_t *stack = json_array();
    for (size_t i = 0; site && i < TABLE_LINES && site->lines[i].line; i++)
        json_array_append_new(
            stack, json_pack("{s:o, s:i}", "file", json_text(site->lines[i].file), "line", site->lines[i].line));
    Text amount = {""};
    if (cause && cause->explained_share >= 0)
        text_append(&amount, "%.0f%% of the growth (%s)", 100 * cause->explained_share,
                    pace_of(cause->explained_share * observed->grown, observed).text);
    return json_pack("{s:o, s:o, s:o, s:o, s:s}", "cause", fields_to_json(&cause_schema, cause, DETAIL_FULL), "stack",
                     stack, "package", json_text(site ? site->package : ""), "native_library",
                     json_text(site ? site->library : ""), "amount", amount.text);
}

Breakdown *measured_breakdown(const Held *held, double total_bytes, double shared_bytes, double unrecorded_bytes) {
    Breakdown *breakdown = breakdown_create(AT_NOW, total_bytes, clock_unix_s());
    double left = total_bytes;
    for (const HeldSite *found = held->sites; found < held->sites + held->count; found++) {
        if (found->bytes < fmax(MIN_BYTES, MIN_SITE_SHARE * total_bytes))
            continue;
        BreakdownSite *site =
            breakdown_add_site(breakdown, found->is_shared ? SITE_SHARED_MEMORY : SITE_LIVE, found->bytes);
        for (size_t i = 0; i < HELD_MAX_LINES; i++)
            locations_add(&site->locations, found->lines[i].file, found->lines[i].line);
        field_set_text(&site->library, found->library[0] ? found->library : NULL);
        field_set_text(&site->function, found->native.function[0] ? found->native.function : NULL);
        native_frames_set(&site->native_frames, found->native.frames);
        site->processes = found->processes;
        left -= found->bytes;
    }
    double unmapped = fmin(shared_bytes - held->shared_bytes, left),
           freed = fmin(held->freed_heap_bytes, left - fmax(unmapped, 0));
    if (unmapped >= MIN_BYTES)
        breakdown_add_site(breakdown, SITE_SHARED_MEMORY, unmapped);
    if (freed >= MIN_BYTES)
        breakdown_add_site(breakdown, SITE_FREED_HEAP, freed);
    breakdown->unrecorded_bytes = fmax(unrecorded_bytes, 0);
    breakdown->before_attach_bytes = held->earlier_bytes;
    breakdown_fit(breakdown, total_bytes);
    return breakdown;
}

Cause *measured_peak(const Breakdown *at_peak) {
    const BreakdownSite *largest = breakdown_largest_line(at_peak);
    if (!largest)
        return NULL;
    Cause *cause =
        begin("peak", largest->bytes / at_peak->total_bytes, "Work in smaller pieces there, or keep less of each.");
    FOR_EACH_ITEM (Location, location, &largest->locations)
        cause_add_location(cause, location->file, location->line);
    field_set_text(&cause->library, largest->library);
    field_set_text(&cause->holder, largest->holder);
    field_set_text(&cause->function, largest->function);
    native_frames_set(&cause->native_frames, &largest->native_frames);
    Text summary = {""};
    text_append(&summary, "Of a peak of %s, %s took %s.", size_phrase(at_peak->total_bytes).text,
                largest->function ?: "this line", size_phrase(largest->bytes).text);
    return finish(cause, summary);
}
