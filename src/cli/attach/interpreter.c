#include "cli/attach/interpreter.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

#define OLDEST_MINOR 9
#define NEWEST_MINOR 14
#define YAMA_SCOPE "/proc/sys/kernel/yama/ptrace_scope"
#define YAMA_FORBIDS_ALL 3
#define RESTART "start it again under `leakbrake run`"

static bool is_of_glibc(const LoadedObject *object) {
    static const char *const names[] = {"libc.so", "libc-2", "libdl.so", "libdl-2", "libpthread",
                                        "libm.so", "libm-2", "ld-linux", "ld-2"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (text_starts_with(object->name, names[i]))
            return true;
    return false;
}

uint64_t interpreter_symbol(const Interpreter *interpreter, const char *name) {
    return image_symbol(&interpreter->image, interpreter->python, name);
}

uint64_t interpreter_libc_symbol(const Interpreter *interpreter, const char *name) {
    uint64_t address = 0;
    FOR_EACH_ITEM (LoadedObject, object, &interpreter->image.objects)
        address = address ?: is_of_glibc(object) ? image_symbol(&interpreter->image, object, name) : 0;
    return address;
}

uint64_t interpreter_spare_code(const Interpreter *interpreter, size_t size) {
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    FOR_EACH_ITEM (LoadedObject, object, &interpreter->image.objects) {
        uint64_t spare = -object->code_end % page;
        if ((object == interpreter->python || is_of_glibc(object)) && spare >= size)
            return object->code_end + spare - size;
    }
    return 0;
}

int interpreter_explain_denial(Error *error) {
    double scope = file_number_at(AT_FDCWD, YAMA_SCOPE);
    if (scope >= YAMA_FORBIDS_ALL)
        return error_set(error, -EPERM,
                         "cannot be entered: kernel.yama.ptrace_scope is 3, which forbids that to "
                         "everybody until the next boot; " RESTART);
    if (geteuid() == 0)
        return error_set(error, -EPERM,
                         "cannot be entered: root lacks CAP_SYS_PTRACE here, or a security module forbids it. In a "
                         "container, attach from the host, or give the container --cap-add SYS_PTRACE");
    if (scope >= 1)
        return error_set(error, -EACCES, "can be entered only by root, since kernel.yama.ptrace_scope is %.0f", scope);
    return error_set(error, -EACCES, "can be entered only by root, since it has other rights than you");
}

/* Py_Version came with 3.11. Each earlier release has a function that the one before it lacks. */
static int find_minor_version(const Interpreter *interpreter) {
    uint64_t address = interpreter_symbol(interpreter, "Py_Version"), version = 0;
    if (address)
        return image_read(&interpreter->image, address, &version, sizeof version) ? (int)(version >> 16 & 0xff) : 0;
    return interpreter_symbol(interpreter, "Py_NewRef")         ? 10
           : interpreter_symbol(interpreter, "PyFrame_GetBack") ? 9
                                                                : 0;
}

static int check_version(Interpreter *interpreter, Error *error) {
    int minor = interpreter->minor_version = find_minor_version(interpreter);
    if (minor < OLDEST_MINOR)
        return error_set(error, -ENOTSUP, "runs a Python from before 3.9, in which no line can be named");
    if (minor > NEWEST_MINOR || (minor == 13 && interpreter_symbol(interpreter, "_Py_MergeZeroLocalRefcount")))
        return error_set(error, -ENOTSUP,
                         "runs Python 3.%d%s, which this leakbrake does not know; it enters 3.9 to 3.14. Upgrade "
                         "leakbrake, or " RESTART,
                         minor, minor == 13 ? " without the GIL" : "");
    return 0;
}

int interpreter_open(const Process *process, Interpreter *ret, Error *error) {
    *ret = INTERPRETER_NONE;
    int r = image_open(process->directory, true, &ret->image);
    bool may_be_python = ret->image.mentions_python || ret->image.stacks.count == 0;
    if ((r == -EACCES || r == -EPERM) && may_be_python)
        return interpreter_explain_denial(error);
    FOR_EACH_ITEM (LoadedObject, object, &ret->image.objects)
        ret->python = ret->python ?: image_symbol(&ret->image, object, "Py_AddPendingCall") ? object : NULL;
    if (!ret->python && r >= 0 && strcasestr(process->stat.name, "python"))
        return error_set(error, -ENOTSUP, "runs a Python that cannot load libraries, or that is not CPython");
    if (!ret->python)
        return error_set(error, -ENOEXEC, "has no Python");
    if (!interpreter_libc_symbol(ret, "gnu_get_libc_version"))
        return error_set(error, -ENOTSUP, "runs a Python that does not use glibc, which the recorder needs; " RESTART);
    return check_version(ret, error);
}

void interpreter_close(Interpreter *interpreter) {
    image_close(&interpreter->image);
    interpreter->python = NULL;
}
