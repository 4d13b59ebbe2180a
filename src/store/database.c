#include "store/database.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/paths.h"

int database_fail(Store *store, sqlite3 *connection, Error *error) {
    if (sqlite3_errcode(connection) != SQLITE_CORRUPT)
        return error_set(error, -EIO, "%s", sqlite3_errmsg(connection));
    store->is_damaged = true;
    return error_set(error, -EIO, "it is damaged");
}

void database_wait_for_disk(const Store *store) {
    if (store->path)
        utimensat(AT_FDCWD, path_format("%s-shm", store->path).text, NULL, 0);
}
