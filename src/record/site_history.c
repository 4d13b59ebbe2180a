#include "record/site_history.h"

#include <math.h>

#define MAX_SITES 6
#define MAX_ROWS 120
/* A site gets a free column with this share of the footprint, and another site's with this many times its bytes. */
#define MIN_SHARE 0.02
#define TAKEOVER_FACTOR 1.5
/* Growth is given for the later half of the job's life, within these bounds. */
#define MIN_GROWN_S 1.5
#define MAX_GROWN_S 3600.0

enum { TIME, TOTAL, FIRST_SITE };

static const Field fields[] = {
    FIELD(SiteHistory, sites, FIELD_LIST, .schema = &breakdown_site_schema),
    FIELD(SiteHistory, rows, FIELD_JSON),
};
const Schema site_history_schema = SCHEMA(SiteHistory, fields);

static double cell(const json_t *rows, size_t row, size_t column) {
    const json_t *value = json_array_get(json_array_get(rows, row), column);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

/* The number of sites if it is none of them. */
static size_t find_site(const List *sites, const BreakdownSite *site) {
    size_t index = 0;
    while (index < sites->count && !breakdown_is_same_site(sites->items[index], site))
        index++;
    return index;
}

static BreakdownSite *make_title(const BreakdownSite *site) {
    BreakdownSite title = {
        site->kind, site->bytes,    NAN, {site->locations.items, site->locations.count > 0}, site->library, NULL,
        NAN,        site->function, {0}};
    return fields_copy(&breakdown_site_schema, &title);
}

/* While a column was free, its site was too small to count. After a takeover, its past is not known. */
static void give_column(SiteHistory *history, const BreakdownSite *site) {
    List *titles = &history->sites;
    if (titles->count < MAX_SITES) {
        list_append(titles, make_title(site));
        for (size_t row = 0; row < json_array_size(history->rows); row++)
            json_array_append_new(json_array_get(history->rows, row), json_integer(0));
        return;
    }
    size_t least = 0;
    for (size_t i = 1; i < titles->count; i++)
        if (((BreakdownSite *)titles->items[i])->bytes < ((BreakdownSite *)titles->items[least])->bytes)
            least = i;
    if (site->bytes < TAKEOVER_FACTOR * ((BreakdownSite *)titles->items[least])->bytes)
        return;
    fields_destroy(&breakdown_site_schema, titles->items[least]);
    titles->items[least] = make_title(site);
    for (size_t row = 0; row < json_array_size(history->rows); row++)
        json_array_set_new(json_array_get(history->rows, row), FIRST_SITE + least, json_null());
}

/* The one whose neighbours are nearest goes, but never the highest. */
static void drop_row(json_t *rows) {
    size_t count = json_array_size(rows), highest = 0, chosen = 0;
    double shortest_s = INFINITY;
    for (size_t row = 1; row < count; row++)
        highest = cell(rows, row, TOTAL) > cell(rows, highest, TOTAL) ? row : highest;
    for (size_t row = 1; row + 1 < count; row++) {
        double gap_s = cell(rows, row + 1, TIME) - cell(rows, row - 1, TIME);
        if (row != highest && gap_s < shortest_s) {
            shortest_s = gap_s;
            chosen = row;
        }
    }
    json_array_remove(rows, chosen);
}

static void fill_in_growth(const SiteHistory *history, Breakdown *breakdown, double t) {
    size_t row = 0;
    while (cell(history->rows, row + 1, TIME) <= fmax(t / 2, t - MAX_GROWN_S))
        row++;
    if (!(t - cell(history->rows, row, TIME) >= MIN_GROWN_S))
        return;
    breakdown->grown_s = t - cell(history->rows, row, TIME);
    FOR_EACH_ITEM (BreakdownSite, site, &breakdown->sites)
        site->grown_bytes = floor(site->bytes / KIB) * KIB -
                            KIB * cell(history->rows, row, FIRST_SITE + find_site(&history->sites, site));
}

void site_history_add(SiteHistory **field, Breakdown *breakdown, double t) {
    SiteHistory *history = *field = *field ?: fields_create(&site_history_schema);
    if (!json_is_array(history->rows))
        field_set_json(&history->rows, json_array());
    FOR_EACH_ITEM (BreakdownSite, site, &breakdown->sites)
        if (site->bytes >= MIN_SHARE * breakdown->total_bytes &&
            find_site(&history->sites, site) == history->sites.count)
            give_column(history, site);
    fill_in_growth(history, breakdown, t);
    json_t *row = json_pack("[o, o]", json_figure(round(100 * t) / 100), json_whole(breakdown->total_bytes / KIB));
    FOR_EACH_ITEM (BreakdownSite, title, &history->sites) {
        size_t index = find_site(&breakdown->sites, title);
        double bytes = index < breakdown->sites.count ? ((BreakdownSite *)breakdown->sites.items[index])->bytes : 0;
        title->bytes = fmax(title->bytes, bytes);
        json_array_append_new(row, json_whole(floor(bytes / KIB)));
    }
    json_array_append_new(history->rows, row);
    if (json_array_size(history->rows) > MAX_ROWS)
        drop_row(history->rows);
}
