#include "record/alert_level.h"

#include "base/macros.h"
#include "base/text.h"

static const char *const levels[] = {"warning", "urgent", "critical"};

int alert_level(const json_t *alert) {
    int level = text_find(json_get_text(alert, "level"), levels, COUNT_OF(levels));
    return level < 0 ? 0 : level;
}

const char *alert_level_name(int level) {
    return levels[level];
}
