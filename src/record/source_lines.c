#include "record/source_lines.h"

#include <string.h>

#define MAX_STORED_BYTES (8 << 10)

char *source_key(const Location *location) {
    char *key;
    return must(asprintf(&key, "%s:%d", location->file ?: "", location->line) < 0 ? NULL : key);
}

void source_each_location(const Record *record, void (*visit)(const Location *location, void *context), void *context) {
    static const List none;
    FOR_EACH_ITEM (Location, location, record->outcome ? &record->outcome->locations : &none)
        visit(location, context);
    const List *lists[] = {record->top_at_end ? &record->top_at_end->sites : &none,
                           record->top_at_peak ? &record->top_at_peak->sites : &none,
                           record->site_history ? &record->site_history->sites : &none};
    for (size_t depth = 0; depth < CAUSE_MAX_LOCATIONS; depth++)
        for (size_t i = 0; i < COUNT_OF(lists); i++)
            FOR_EACH_ITEM (BreakdownSite, site, lists[i])
                if (depth < site->locations.count)
                    visit(site->locations.items[depth], context);
}

typedef struct Choice {
    const json_t *known, *given;
    json_t *kept;
    size_t bytes;
} Choice;

static void keep(const Location *location, void *context) {
    Choice *choice = context;
    AUTO_FREE char *key = source_key(location);
    const char *text = json_string_value(json_object_get(choice->known, key) ?: json_object_get(choice->given, key));
    if (!text || json_object_get(choice->kept, key))
        return;
    char line[SOURCE_MAX_LINE + 1];
    text_copy_utf8(line, sizeof line, text);
    json_auto_t *entry = json_pack("{s:s}", key, line);
    choice->bytes += json_dumpb(entry, NULL, 0, JSON_COMPACT);
    if (choice->bytes <= MAX_STORED_BYTES)
        json_object_update(choice->kept, entry);
}

void source_take_lines(Record *record, const json_t *given) {
    Choice choice = {record->source_lines, given, json_object(), 0};
    source_each_location(record, keep, &choice);
    field_set_json(&record->source_lines, choice.kept);
}
