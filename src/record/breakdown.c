#include "record/breakdown.h"

#include <math.h>
#include <string.h>

#define MAX_STORED_BYTES (12 << 10)

const char *const moment_names[] = {"now", "peak", "end", NULL};
static const char *const kind_names[] = {"live", "shared_memory", "freed_heap", NULL};

static const Field site_fields[] = {
    FIELD(BreakdownSite, kind, FIELD_ENUM, .names = kind_names),
    FIELD(BreakdownSite, bytes, FIELD_WHOLE),
    FIELD(BreakdownSite, grown_bytes, FIELD_WHOLE),
    FIELD(BreakdownSite, locations, FIELD_LIST, .schema = &location_schema),
    FIELD(BreakdownSite, library, FIELD_TEXT),
    FIELD(BreakdownSite, holder, FIELD_TEXT),
    FIELD(BreakdownSite, processes, FIELD_WHOLE),
    FIELD(BreakdownSite, function, FIELD_TEXT),
    FIELD(BreakdownSite, native_frames, FIELD_LIST, .schema = &native_frame_schema),
};
const Schema breakdown_site_schema = SCHEMA(BreakdownSite, site_fields);

static const Field holder_fields[] = {FIELD(Holder, name, FIELD_TEXT), FIELD(Holder, bytes, FIELD_WHOLE)};
const Schema holder_schema = SCHEMA(Holder, holder_fields);

static const Field fields[] = {
    FIELD(Breakdown, at, FIELD_ENUM, .names = moment_names),
    FIELD(Breakdown, taken_unix_s, FIELD_FIGURE),
    FIELD(Breakdown, grown_s, FIELD_FIGURE),
    FIELD(Breakdown, total_bytes, FIELD_WHOLE),
    FIELD(Breakdown, unattributed_bytes, FIELD_WHOLE),
    FIELD(Breakdown, unrecorded_bytes, FIELD_WHOLE),
    FIELD(Breakdown, before_attach_bytes, FIELD_WHOLE),
    FIELD(Breakdown, sites, FIELD_LIST, .schema = &breakdown_site_schema),
    FIELD(Breakdown, holders, FIELD_LIST, .schema = &holder_schema),
};
const Schema breakdown_schema = SCHEMA(Breakdown, fields);

Breakdown *breakdown_create(Moment at, double total_bytes, double taken_unix_s) {
    Breakdown *breakdown = fields_create(&breakdown_schema);
    breakdown->at = at;
    breakdown->taken_unix_s = taken_unix_s;
    breakdown->before_attach_bytes = 0;
    breakdown->total_bytes = breakdown->unattributed_bytes = breakdown->unrecorded_bytes = floor(total_bytes);
    return breakdown;
}

void breakdown_destroy(Breakdown **breakdown) {
    fields_destroy(&breakdown_schema, *breakdown);
    *breakdown = NULL;
}

void breakdown_set(Breakdown **field, const Breakdown *breakdown, Moment at) {
    Breakdown *copy = must(fields_copy(&breakdown_schema, breakdown));
    copy->at = at;
    breakdown_destroy(field);
    *field = copy;
}

BreakdownSite *breakdown_add_site(Breakdown *breakdown, SiteKind kind, double bytes) {
    BreakdownSite *site = fields_create(&breakdown_site_schema);
    site->kind = kind;
    site->bytes = bytes;
    list_append(&breakdown->sites, site);
    void **items = breakdown->sites.items;
    for (size_t i = breakdown->sites.count - 1; i > 0 && ((BreakdownSite *)items[i - 1])->bytes < bytes; i--) {
        items[i] = items[i - 1];
        items[i - 1] = site;
    }
    return site;
}

void breakdown_fit(Breakdown *breakdown, double total_bytes) {
    double sum = 0;
    FOR_EACH_ITEM (BreakdownSite, site, &breakdown->sites)
        sum += site->bytes;
    breakdown->total_bytes = breakdown->unattributed_bytes = floor(total_bytes);
    FOR_EACH_ITEM (BreakdownSite, site, &breakdown->sites) {
        site->bytes = floor(site->bytes * fmin(breakdown->total_bytes / sum, 1));
        breakdown->unattributed_bytes -= site->bytes;
    }
    breakdown->unrecorded_bytes = fmin(breakdown->unrecorded_bytes, breakdown->unattributed_bytes);
    breakdown->before_attach_bytes = floor(
        fmin(fmax(breakdown->before_attach_bytes, 0), breakdown->unattributed_bytes - breakdown->unrecorded_bytes));
}

static size_t stored_bytes(const Breakdown *breakdown) {
    json_auto_t *written = fields_to_json(&breakdown_schema, breakdown, DETAIL_STORED);
    return json_dumpb(written, NULL, 0, JSON_COMPACT | JSON_DIGITS);
}

void breakdown_bound(Breakdown *breakdown) {
    while (breakdown->sites.count > 0 && stored_bytes(breakdown) > MAX_STORED_BYTES)
        fields_destroy(&breakdown_site_schema, list_remove(&breakdown->sites, breakdown->sites.count - 1));
    breakdown_fit(breakdown, breakdown->total_bytes);
}

const BreakdownSite *breakdown_largest_line(const Breakdown *breakdown) {
    for (size_t i = 0; breakdown && i < breakdown->sites.count; i++) {
        const BreakdownSite *site = breakdown->sites.items[i];
        if (site->locations.count > 0 || site->function)
            return site;
    }
    return NULL;
}

bool breakdown_is_same_site(const BreakdownSite *a, const BreakdownSite *b) {
    if (a->kind != b->kind || (a->locations.count > 0) != (b->locations.count > 0))
        return false;
    return a->locations.count > 0
               ? locations_have(&(List){a->locations.items, 1}, b->locations.items[0])
               : strcmp(a->library ?: "", b->library ?: "") == 0 && strcmp(a->function ?: "", b->function ?: "") == 0;
}
