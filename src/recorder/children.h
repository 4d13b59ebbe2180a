/* Tells the daemon when a child has been killed or has crashed. Only its parent can learn that. */
#pragma once

#include <stdbool.h>

bool children_install(void);
