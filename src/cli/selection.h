/* Which jobs a list has, and in which order. */
#pragma once

#include "cli/arguments.h"

#define SELECTION_ORDERS 8
extern const char *const selection_orders[SELECTION_ORDERS];

/* Drops those that do not have the user and the labels that were asked for. */
void selection_filter(json_t *jobs, const Arguments *arguments);

/* A new array. `order` is one of selection_orders. */
json_t *selection_sort(const json_t *jobs, const char *order);
