#pragma once

#include "control/access.h"
#include "control/request.h"
#include "guard/guard.h"

/* Whether there is such a route, and the caller may use it. It needs no body. */
int routes_check(const Api *api, const Request *request, Error *error);

/* Checks the caller's rights and carries out the request. Returns a negative errno with `error`, or 0 with `reply`. */
int routes_handle(Api *api, Request *request, Reply *reply, Error *error);
