#include "trace/row.h"

#include <math.h>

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
    };
}

void row_write_header(FILE *out) {
    for (int i = 0; i < ROW_COLUMNS; i++)
        fprintf(out, "%s%c", row_columns[i].name, i + 1 < ROW_COLUMNS ? ',' : '\n');
}

void row_write(FILE *out, Row row) {
    for (int i = 0; i < ROW_COLUMNS; i++) {
        double value = *row_cell(&row, i);
        if (!isnan(value))
            fprintf(out, "%.*f", row_columns[i].decimals, value / row_columns[i].unit);
        fputc(i + 1 < ROW_COLUMNS ? ',' : '\n', out);
    }
}
