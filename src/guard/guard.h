/* The jobs of one daemon, and the terms on which it watches them. */
#pragma once

#include <systemd/sd-event.h>

#include "config/configuration.h"
#include "guard/registry.h"

typedef struct Guard {
    sd_event *loop;
    Registry registry;
    Config *config;
    bool dry_run, private;
} Guard;
