#include "cli/replay/header.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "cli/replay/cells.h"

/* The titles that need no option: ours, nvidia-smi's and those of psrecord's CSV. */
static const struct Known {
    const char *time, *memory;
    double unit_bytes; /* if the title has none */
    bool is_of_nvidia_smi;
} known[] = {
    {"t", "mem_kb", KIB, false},
    {"timestamp", "memory.used", 0, true},
    {"timestamp", "used_gpu_memory", 0, true},
    {"timestamp", "used_memory", 0, true},
    {"Time", "fb", MIB, true},
    {"elapsed_time", "mem_real", MIB, false},
};

typedef struct Titles {
    int count;
    char *at[HEADER_MAX_CELLS];
} Titles;

bool header_is_titled(const char *cell, const char *name) {
    size_t length = strlen(name);
    cell += strspn(cell, "# ");
    for (size_t i = 0; i < length; i++)
        if (tolower((unsigned char)cell[i]) != tolower((unsigned char)name[i]) && !(cell[i] == ' ' && name[i] == '_'))
            return false;
    cell += length + strspn(cell + length, " ");
    return !*cell || *cell == '[' || *cell == '(';
}

/* The unit that a title ends in: "used [MiB]", "Time (min)", "rss_kb". */
static double unit_in_title(const char *title, double (*lookup)(const char *)) {
    const char *end = title + strlen(title);
    while (end > title && (end[-1] == ']' || end[-1] == ')'))
        end--;
    const char *start = end;
    while (start > title && isalpha((unsigned char)start[-1]))
        start--;
    char word[16];
    snprintf(word, sizeof word, "%.*s", (int)(end - start), start);
    return start == title && end - start == 1 ? 0 : lookup(word);
}

static bool is_unit(UNUSED const char *before, const char *title) {
    return *title == '(' || *title == '[';
}

static void split_titles(char *line, char separator, Titles *ret) {
    if (separator == ' ')
        line += strspn(line, "# \t");
    ret->count = cells_split(line, separator, ret->at, HEADER_MAX_CELLS);
    while (separator == ' ' && ret->count > 0 && !*ret->at[ret->count - 1])
        ret->count--;
    if (separator == ' ')
        ret->count = cells_join(ret->at, ret->count, is_unit);
}

static int find_title(const Titles *titles, const char *name, int from) {
    for (int i = from; i < titles->count; i++)
        if (header_is_titled(titles->at[i], name))
            return i;
    return -1;
}

/* nvidia-smi logs all GPUs in turn, and their rows must not be read as one series. */
static int find_key(Header *header, const Titles *titles, const ReaderOptions *options, Error *error) {
    static const char *const keys[] = {"pid", "uuid", "gpu_uuid", "pci.bus_id", "gpu_bus_id", "index", "gpu"};
    header->key_place = options->key_column ? find_title(titles, options->key_column, 0) : -1;
    for (int i = 0; !options->key_column && header->is_of_nvidia_smi && header->key_place < 0 && i < titles->count; i++)
        header->key_place = text_find(titles->at[i], keys, COUNT_OF(keys)) >= 0 ? i : -1;
    if (options->key_column && header->key_place < 0)
        return error_set(error, -EBADMSG, "--where: the header has no column '%.60s'", options->key_column);
    if (header->key_place >= 0)
        text_copy_utf8(header->key_title, sizeof header->key_title, titles->at[header->key_place]);
    return 0;
}

/* Returns which of a GPU's columns the title names, or -1. */
static int parse_gpu_title(const char *title, DeviceName *ret_device) {
    size_t prefix = strlen(GPU_COLUMN_PREFIX);
    size_t length =
        strncasecmp(title, GPU_COLUMN_PREFIX, prefix) == 0 ? strspn(title + prefix, DEVICE_NAME_LETTERS) : 0;
    if (length == 0 || length >= sizeof ret_device->text)
        return -1;
    *ret_device = (DeviceName){""};
    for (size_t i = 0; i < length; i++)
        ret_device->text[i] = (char)tolower((unsigned char)title[prefix + i]);
    return text_find(title + prefix + length, gpu_column_suffixes, GPU_COLUMNS);
}

static int find_gpus(Header *header, const Titles *titles, Error *error) {
    memset(header->gpu_place, -1, sizeof header->gpu_place);
    for (int i = 0; i < titles->count; i++) {
        DeviceName device;
        int column = i == header->place[COLUMN_MEMORY] ? -1 : parse_gpu_title(titles->at[i], &device);
        if (column < 0)
            continue;
        size_t place = 0;
        while (place < header->gpu_count && strcmp(header->devices[place].text, device.text) != 0)
            place++;
        if (place == MONITOR_MAX_GPUS)
            return error_set(error, -EBADMSG, "there are columns of more than %d GPUs", MONITOR_MAX_GPUS);
        header->devices[place] = device;
        header->gpu_place[place][column] = i;
        header->gpu_count += place == header->gpu_count;
    }
    return 0;
}

static int accept(Header *header, const Titles *titles, const struct Known *form, const ReaderOptions *options,
                  Error *error) {
    header->cell_count = titles->count;
    for (int column = 0; column < ROW_COLUMNS; column++) {
        header->names[column] = column > COLUMN_MEMORY ? row_columns[column].name : header->names[column];
        header->place[column] = find_title(titles, header->names[column], 0);
        header->unit[column] = row_columns[column].unit;
        if (column <= COLUMN_MEMORY && find_title(titles, header->names[column], header->place[column] + 1) >= 0)
            return error_set(error, -EBADMSG, "two columns are called '%.60s'", header->names[column]);
    }
    const char *memory = titles->at[header->place[COLUMN_MEMORY]];
    bool is_known = header_is_titled(memory, form->memory);
    header->unit[COLUMN_TIME] =
        options->time_unit_s ?: unit_in_title(titles->at[header->place[COLUMN_TIME]], duration_unit_seconds) ?: 1;
    header->unit[COLUMN_MEMORY] =
        options->memory_unit_bytes ?: unit_in_title(memory, size_unit_bytes) ?: is_known ? form->unit_bytes : 0;
    header->is_of_nvidia_smi = strchr(memory, '[') || (is_known && form->is_of_nvidia_smi);
    int r = find_gpus(header, titles, error);
    if (r >= 0)
        r = find_key(header, titles, options, error);
    return r < 0 ? r : HEADER_FOUND;
}

int header_parse(const char *line, const ReaderOptions *options, Header *ret, Error *error) {
    int best = 0;
    for (const char *separator = ",;\t| "; *separator; separator++) {
        AUTO_FREE char *copy = must(strdup(line));
        Titles titles;
        split_titles(copy, *separator, &titles);
        for (const struct Known *form = known; form < known + COUNT_OF(known); form++) {
            const char *time = options->time_column ?: form->time, *memory = options->memory_column ?: form->memory;
            int found = (find_title(&titles, time, 0) >= 0) + (find_title(&titles, memory, 0) >= 0);
            if (found == 2) {
                *ret = (Header){.separator = *separator, .names = {time, memory}};
                return accept(ret, &titles, form, options, error);
            }
            int score = 2 * found + (*separator != ' ' && titles.count > 1);
            best = score > best ? score : best;
        }
    }
    return best;
}
