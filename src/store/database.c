#include "store/database.h"

#include <errno.h>

int database_fail(Store *store, sqlite3 *connection, Error *error) {
    if (sqlite3_errcode(connection) != SQLITE_CORRUPT)
        return error_set(error, -EIO, "%s", sqlite3_errmsg(connection));
    store->is_damaged = true;
    return error_set(error, -EIO, "it is damaged");
}
