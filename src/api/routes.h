#pragma once

#include "api/access.h"
#include "api/request.h"
#include "daemon/guard.h"

/* Checks the caller's rights and carries out the request. Returns a negative errno with `error`, or 0 with `reply`. */
int routes_handle(Api *api, const Request *request, Reply *reply, Error *error);
