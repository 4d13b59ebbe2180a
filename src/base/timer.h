#pragma once

#include <systemd/sd-event.h>

/* `due_s` is a time of clock_now_s. An infinite one turns the timer off. */
int timer_set(sd_event_source *timer, double due_s);
