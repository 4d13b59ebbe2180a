/* The daemon never maps or reads a job's table. A confined process does, and sends back what has grown. */
#pragma once

#include <systemd/sd-event.h>

#include "diagnose/table.h"

#define READER_MAX_TABLES 16

/* It is not called if the reader fails, so whoever waits needs a deadline. */
typedef void OnGrowth(uint64_t id, const TableGrowth *growth, void *context);

/* The process starts with the first question. */
void reader_start(sd_event *loop, OnGrowth *on_growth, void *context);
void reader_finish(void);

int reader_ask(uint64_t id, const int *tables, size_t count, const TableQuestion *question);

/* The main function of that process. Its socket is standard input. */
int reader_main(void);
