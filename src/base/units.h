/* Sizes, durations and signals as people type and read them. */
#pragma once

#include "base/error.h"

/* An amount of memory, or a share of a total that is known later. Both are zero for "none". */
typedef struct Size {
    double bytes;
    double share;
} Size;

/* A short phrase, returned by value so that it can stand among printf's arguments. */
typedef struct Phrase {
    char text[48];
} Phrase;

/* 16G, 16GiB, 16 GB, 1.5g, 80%. Suffixes are binary. A bare number is refused. */
int size_parse(const char *text, Size *ret_size, Error *error);
double size_resolve(Size size, double total_bytes);

/* Bytes in one of `unit` ("K", "MiB", "bytes"), or 0 if it is none. */
double size_unit_bytes(const char *unit);

/* 90s, 5m, 2h, 1h30m, 250ms. A bare number is seconds. */
int duration_parse(const char *text, double *ret_seconds, Error *error);

/* Seconds in one of `unit` ("s", "min", "hours"), or 0 if it is none. */
double duration_unit_seconds(const char *unit);

/* A time ago (7d), "today", "yesterday", or a local date with or without a time (2026-03-01 14:30). */
int moment_parse(const char *text, double now_unix_s, double *ret_unix_s, Error *error);

/* USR1, SIGUSR1, usr1 or 10. */
int signal_parse(const char *text, int *ret_signal, Error *error);

int integer_parse(const char *text, int64_t least, int64_t most, int64_t *ret_value, Error *error);

Phrase size_phrase(double bytes);                          /* 1.5 GiB */
Phrase duration_phrase(double seconds);                    /* 1 h 40 min */
Phrase duration_range_phrase(double low_s, double high_s); /* 2 to 6 min */
Phrase signal_phrase(int signal);                          /* SIGUSR1 */

/* Up to a round number of MiB or GiB, by 5% at most; and such a number as leakbrake and Slurm take it: 730M, 24G. */
double size_round_up(double bytes);
Phrase size_as_typed(double bytes);

/* A limit with a quarter to spare above `peak_bytes`, rounded up, as it would be typed: 640M, 20G. */
Phrase size_suggest_limit(double peak_bytes);
