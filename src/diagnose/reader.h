/* The daemon never maps or reads a job's table. A confined process does, and sends back what it found. */
#pragma once

#include <systemd/sd-event.h>

#include "diagnose/held.h"
#include "diagnose/table.h"

#define READER_MAX_TABLES 16
#define READER_MAX_HELD_TABLES 256

/* Answers come in the order of their questions. None comes if the reader fails, so whoever waits needs a deadline. */
typedef struct ReaderHandlers {
    void (*on_growth)(uint64_t id, const TableGrowth *growth, void *context);
    void (*on_held)(uint64_t id, int64_t number, const Held *held, void *context);
} ReaderHandlers;

/* The process starts with the first question. */
void reader_start(sd_event *loop, ReaderHandlers handlers, void *context);
void reader_finish(void);

int reader_ask(uint64_t id, const int *tables, size_t count, const TableQuestion *question);

typedef struct HeldTable {
    int fd;
    HeldQuestion question;
} HeldTable;

/* `number` comes back with the answer. */
int reader_ask_held(uint64_t id, int64_t number, const HeldTable *tables, size_t count);

/* The main function of that process. Its socket is standard input. */
int reader_main(void);
