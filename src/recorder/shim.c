/* What `run --native` preloads. A program on musl would not start with the recorder itself, which needs glibc. */
#include <dlfcn.h>
#include <stdlib.h>

extern const char *gnu_get_libc_version(void) __attribute__((weak));

__attribute__((constructor)) static void load_recorder(void) {
    const char *path = getenv("LEAKBRAKE_LIBRARY");
    if (gnu_get_libc_version && path && getenv("LEAKBRAKE_NATIVE") && !dlopen(path, RTLD_NOW))
        dlerror();
}
