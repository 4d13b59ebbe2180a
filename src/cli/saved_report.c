#include "cli/saved_report.h"

#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "record/post_mortem.h"

#define MAX_BYTES (32 << 20)
#define MAX_SITES 200
#define PAGE_MARK "<script type=\"application/json\" id=\"report\">"

int saved_report_read(const char *path, Record **ret, Error *error) {
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    AUTO_FREE char *text = must(calloc(MAX_BYTES + 1, 1));
    size_t size = file ? fread(text, 1, MAX_BYTES, file) : 0;
    if (!file || ferror(file))
        return error_set(error, -EINVAL, "cannot read %.200s: %s", path, strerror(errno));
    if (size == MAX_BYTES || strlen(text) < size)
        return error_set(error, -EINVAL, "%.200s is no report: it is %s", path,
                         size == MAX_BYTES ? "over 32 MiB" : "not UTF-8 text");
    const char *page = strstr(text, PAGE_MARK), *start = strchr(page ?: text, '{');
    json_error_t fault = {.text = "it has no job in it"};
    json_auto_t *contents = start ? json_loads(start, JSON_DISABLE_EOF_CHECK, &fault) : NULL;
    if (!contents)
        return error_set(error, -EINVAL, "%.200s is no report: %.100s", path, fault.text);
    *ret = post_mortem_complete(record_from_store(json_object_get(contents, "job") ?: contents));
    if (*ret && (*ret)->top_at_peak && (*ret)->top_at_peak->sites.count > MAX_SITES)
        record_destroy(ret);
    return *ret
               ? 0
               : error_set(error, -EINVAL, "%.200s is JSON, but not a job as `leakbrake run --report` writes it", path);
}
