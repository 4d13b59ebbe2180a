#include "series/row.h"

#include <math.h>
#include <string.h>

#include "base/macros.h"
#include "base/names.h"
#include "base/text.h"

#define MAX_CELL_VALUE 1e19

const Column row_columns[ROW_COLUMNS] = {
    {"t", offsetof(Row, t), 1, 2},
    {"mem_kb", offsetof(Row, memory), KIB, 0},
    {"workers_kb", offsetof(Row, workers), KIB, 0},
    {"shmem_kb", offsetof(Row, shared), KIB, 0},
    {"swap_kb", offsetof(Row, swapped), KIB, 0},
    {"procs", offsetof(Row, processes), 1, 0},
    {"fds", offsetof(Row, descriptors), 1, 0},
    {"cpu_s", offsetof(Row, cpu_s), 1, 2},
    {"minflt", offsetof(Row, faults), 1, 0},
    {"step", offsetof(Row, step), 1, 0},
    {"held_s", offsetof(Row, held_s), 1, 2},
};

Reading row_to_reading(const Row *row) {
    return (Reading){
        .t = row->t - fmax(row->held_s, 0),
        .step = fmax(row->step, 0),
        .used = {[RESOURCE_MEMORY] = row->memory,
                 [RESOURCE_DESCRIPTORS] = row->descriptors,
                 [RESOURCE_PROCESSES] = row->processes},
        .memory_parts = {[PART_WORKERS] = row->workers, [PART_SHARED] = row->shared, [PART_SWAPPED] = row->swapped},
        .held_s = fmax(row->held_s, 0),
    };
}

const char *const gpu_column_suffixes[GPU_COLUMNS] = {"_kb", "_allocated_kb", "_cached_kb"};

double *row_gpu_cell(Row *row, size_t place, int column) {
    while (row->gpu_count <= place)
        row->gpus[row->gpu_count++] = (GpuFigures){NAN, NAN, NAN};
    GpuFigures *figures = &row->gpus[place];
    return column == 0 ? &figures->held : column == 1 ? &figures->allocated : &figures->cached;
}

void row_feed(const Row *row, const Reading *reading, Monitor *monitor) {
    if (!isnan(row->memory))
        monitor_sample(monitor, reading);
    if (row->gpu_count > 0)
        monitor_take_gpus(monitor, reading, row->gpus, true);
}

void row_write_header(FILE *out, const Monitor *monitor) {
    for (int i = 0; i < ROW_COLUMNS; i++)
        fprintf(out, "%s%s", i ? "," : "", row_columns[i].name);
    for (size_t place = 0; place < monitor->gpu_count; place++)
        for (int i = 0; i < GPU_COLUMNS; i++)
            fprintf(out, "," GPU_COLUMN_PREFIX "%s%s", monitor->gpus[place]->device.text, gpu_column_suffixes[i]);
    fputc('\n', out);
}

/* By hand: printf's conversion of a double costs ten times as much, and a series has 20,000 cells. */
static void write_cell(FILE *out, const char *separator, double value, int decimals) {
    char digits[32], *first = digits + sizeof digits;
    *--first = '\0';
    long long rest = llround(fmin(fabs(value) * (decimals ? 100 : 1), 9e18));
    for (int place = 0; !isnan(value) && (rest > 0 || place <= decimals); place++, rest /= 10) {
        if (decimals && place == decimals)
            *--first = '.';
        *--first = (char)('0' + rest % 10);
    }
    fputs_unlocked(separator, out);
    fputs_unlocked(value < 0 ? "-" : "", out);
    fputs_unlocked(first, out);
}

void row_write(FILE *out, Row row, const Monitor *monitor) {
    for (int i = 0; i < ROW_COLUMNS; i++)
        write_cell(out, i ? "," : "", *row_cell(&row, i) / row_columns[i].unit, row_columns[i].decimals);
    for (size_t place = 0; place < monitor->gpu_count; place++)
        for (int i = 0; i < GPU_COLUMNS; i++)
            write_cell(out, ",", *row_gpu_cell(&row, place, i) / KIB, 0);
    fputc('\n', out);
}

static int find_column(const char *title, Monitor *monitor, int *ret_gpu) {
    *ret_gpu = -1;
    for (int i = 0; i < ROW_COLUMNS; i++)
        if (strcmp(title, row_columns[i].name) == 0)
            return i;
    if (!text_starts_with(title, GPU_COLUMN_PREFIX))
        return -1;
    title += strlen(GPU_COLUMN_PREFIX);
    DeviceName device;
    int length = snprintf(device.text, sizeof device.text, "%.*s", (int)strspn(title, DEVICE_NAME_LETTERS), title);
    int column = text_find(title + length, gpu_column_suffixes, GPU_COLUMNS);
    return column < 0 || (*ret_gpu = monitor_place_gpu(monitor, device.text)) < 0 ? -1 : column;
}

bool row_parse_header(char *line, Monitor *monitor, RowLayout *ret) {
    for (ret->count = 0; line && ret->count < COUNT_OF(ret->cells); ret->count++) {
        typeof(*ret->cells) *cell = &ret->cells[ret->count];
        if ((cell->column = find_column(strsep(&line, ","), monitor, &cell->gpu)) < 0)
            return false;
    }
    return !line;
}

bool row_parse(char *line, const RowLayout *layout, Row *ret) {
    *ret = (Row){0};
    for (int i = 0; i < ROW_COLUMNS; i++)
        *row_cell(ret, i) = NAN;
    for (size_t i = 0; i < layout->count; i++) {
        int column = layout->cells[i].column, gpu = layout->cells[i].gpu;
        char *text = strsep(&line, ","), *end;
        if (!text)
            return false;
        double value = strtod(text, &end) * (gpu < 0 ? row_columns[column].unit : KIB);
        if (*end || !(fabs(value) <= MAX_CELL_VALUE))
            return false;
        *(gpu < 0 ? row_cell(ret, column) : row_gpu_cell(ret, (size_t)gpu, column)) = *text ? value : NAN;
    }
    return !line && !isnan(ret->t);
}
