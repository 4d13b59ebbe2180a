#include "record/site_pairs.h"

#include <math.h>
#include <string.h>

#include "record/source_lines.h"

/* A line of which more than this share was changed is another line. */
#define MAX_EDITED_SHARE 0.34
#define COST_OF_OTHER_FILE 0.05
#define COST_OF_A_LINE 1e-6

/* All of one run's sites that have the same first line. */
typedef struct Side {
    const BreakdownSite *site;
    const char *text; /* of that line, or empty */
    double bytes;
    const struct Side *partner;
} Side;

static const Location *first_line(const BreakdownSite *site) {
    return site->locations.count > 0 ? site->locations.items[0] : NULL;
}

static bool is_same_text(const char *a, const char *b) {
    return strcmp(a ?: "", b ?: "") == 0;
}

static bool is_same_place(const BreakdownSite *a, const BreakdownSite *b) {
    if (first_line(a) || first_line(b))
        return first_line(a) && first_line(b) && first_line(a)->line == first_line(b)->line &&
               is_same_text(first_line(a)->file, first_line(b)->file);
    return a->kind == b->kind && is_same_text(a->library, b->library) && is_same_text(a->function, b->function);
}

static Side *list_sides(const Record *record, size_t *ret_count) {
    const List *sites = record->top_at_peak ? &record->top_at_peak->sites : &(List){0};
    Side *sides = must(calloc(sites->count + 1, sizeof *sides));
    size_t count = 0;
    FOR_EACH_ITEM (BreakdownSite, site, sites) {
        size_t index = 0;
        while (index < count && !is_same_place(sides[index].site, site))
            index++;
        AUTO_FREE char *key = first_line(site) ? source_key(first_line(site)) : NULL;
        if (index == count)
            sides[count++] = (Side){site, json_get_text(record->source_lines, key ?: ""), 0, NULL};
        sides[index].bytes += fmax(site->bytes, 0);
    }
    *ret_count = count;
    return sides;
}

/* Infinite if they cannot be the same. Files go by their own names, since each run may have had its own checkout. */
static double cost_of_pair(const Side *a, const Side *b) {
    const Location *here = first_line(a->site), *there = first_line(b->site);
    if (!here || !there)
        return is_same_place(a->site, b->site) ? 0 : INFINITY;
    bool is_same_file = strcmp(basename(here->file ?: ""), basename(there->file ?: "")) == 0;
    double distance = fabs((double)here->line - there->line);
    if (!*a->text || !*b->text)
        return is_same_file && distance == 0 ? MAX_EDITED_SHARE : INFINITY;
    double edited = text_edited_share(a->text, b->text);
    return edited > MAX_EDITED_SHARE ? INFINITY
                                     : edited + !is_same_file * COST_OF_OTHER_FILE + distance * COST_OF_A_LINE;
}

/* The nearest two first. */
static void pair_up(Side *a, size_t a_count, Side *b, size_t b_count) {
    size_t count = a_count * b_count;
    AUTO_FREE double *costs = must(calloc(count + 1, sizeof *costs));
    for (size_t i = 0; i < count; i++)
        costs[i] = cost_of_pair(&a[i / b_count], &b[i % b_count]);
    for (size_t best = 0; best < count;) {
        best = count;
        for (size_t i = 0; i < count; i++)
            if (!a[i / b_count].partner && !b[i % b_count].partner &&
                costs[i] < (best < count ? costs[best] : INFINITY))
                best = i;
        if (best < count) {
            a[best / b_count].partner = &b[best % b_count];
            b[best % b_count].partner = &a[best / b_count];
        }
    }
}

/* It is named as in the later run, if that has it. */
static json_t *describe(const Side *a, const Side *b) {
    const Side *named = b ?: a;
    json_auto_t *site = fields_to_json(&breakdown_site_schema, named->site, DETAIL_FULL);
    return json_pack("{s:O, s:O, s:O?, s:O?, s:s?, s:o, s:o}", "kind", json_object_get(site, "kind"), "locations",
                     json_object_get(site, "locations"), "library", json_object_get(site, "library"), "function",
                     json_object_get(site, "function"), "source", *named->text ? named->text : NULL, "a_bytes",
                     json_whole(a ? a->bytes : 0), "b_bytes", json_whole(b ? b->bytes : 0));
}

static double difference(const json_t *pair) {
    return fabs(json_get_number(pair, "a_bytes") - json_get_number(pair, "b_bytes"));
}

static void insert(json_t *pairs, json_t *pair) {
    size_t index = 0;
    while (index < json_array_size(pairs) && difference(json_array_get(pairs, index)) >= difference(pair))
        index++;
    json_array_insert_new(pairs, index, pair);
}

json_t *site_pairs_make(const Record *a, const Record *b) {
    size_t a_count, b_count;
    AUTO_FREE Side *earlier = list_sides(a, &a_count), *later = list_sides(b, &b_count);
    json_t *pairs = json_array();
    if (a_count == 0 || b_count == 0) /* one of them was not recorded, and unknown is not zero */
        return pairs;
    pair_up(earlier, a_count, later, b_count);
    for (size_t i = 0; i < a_count; i++)
        insert(pairs, describe(&earlier[i], earlier[i].partner));
    for (size_t i = 0; i < b_count; i++)
        if (!later[i].partner)
            insert(pairs, describe(NULL, &later[i]));
    return pairs;
}
