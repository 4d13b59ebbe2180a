#include "cli/attach/inject.h"

#include <errno.h>

#if INJECT_IS_POSSIBLE
#include <linux/futex.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/attach_files.h"
#include "base/file.h"
#include "cli/attach/stub.h"

#define PATIENCE_S 2
#define MAX_SIGNALS 100
#define SYSCALL_BYTES 2
#define USER_CODE_64 0x33
/* The kernel's own results for a system call that is to be made again. */
enum { ERESTARTSYS = 512, ERESTARTNOINTR, ERESTARTNOHAND, ERESTART_RESTARTBLOCK = 516 };
#define GET_RSEQ_CONFIGURATION 0x420f
#define RSEQ_SECTION_OFFSET 8
/* All but the two that glibc needs for itself. */
#define BLOCKED_MASK (~(UINT64_C(3) << 31))

extern const char stub_start[], stub_end[];

typedef struct Frame {
    uint64_t functions[STUB_FUNCTIONS];
    uint64_t in_thread, deadline;
    char soname[32], entry[32];
    char library[ATTACH_MAX_PATH], directory[ATTACH_MAX_PATH], error_path[ATTACH_MAX_PATH];
    uint64_t has_xsave, blocked_mask, old_mask, restart;
    uint64_t scratch[6];
    struct Saved {
        uint64_t rax, rbx, rcx, rdx, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, flags, rip;
    } saved;
} Frame;

#define IS_AT(member, offset) _Static_assert(offsetof(Frame, member) == (offset), "as stub.h has it")
IS_AT(in_thread, STUB_IN_THREAD);
IS_AT(soname, STUB_SONAME);
IS_AT(library, STUB_LIBRARY);
IS_AT(error_path, STUB_ERROR_PATH);
IS_AT(has_xsave, STUB_HAS_XSAVE);
IS_AT(scratch, STUB_SCRATCH);
IS_AT(saved, STUB_REGISTERS);
IS_AT(saved.rip, STUB_RETURN);

typedef struct Plan {
    const Process *process;
    const Image *image;
    const Injection *injection;
    uint64_t code;
    Frame frame;
} Plan;

static bool find_functions(const Interpreter *interpreter, uint64_t *functions) {
    static const char *const names[STUB_FUNCTIONS] = {"__errno_location",
                                                      "Py_IsInitialized",
                                                      "Py_AddPendingCall",
                                                      "PyGILState_Ensure",
                                                      "PyGILState_Release",
                                                      "pthread_create",
                                                      "pthread_detach",
                                                      "dlopen",
                                                      "dlsym",
                                                      "dlerror"};
    for (size_t i = 0; i < STUB_FUNCTIONS; i++)
        if (!(functions[i] = (*names[i] == 'P' ? interpreter_symbol : interpreter_libc_symbol)(interpreter, names[i])))
            return false;
    return true;
}

/* A signal is left with the kernel (WNOWAIT) until it is passed on, so that our death cannot lose it. */
static int stop(pid_t pid) {
    if (ptrace(PTRACE_SEIZE, pid, 0, 0) < 0 || ptrace(PTRACE_INTERRUPT, pid, 0, 0) < 0)
        return -errno;
    for (int i = 0; i < MAX_SIGNALS; i++) {
        siginfo_t stopped;
        if (waitid(P_PID, (id_t)pid, &stopped, WSTOPPED | WEXITED | WNOWAIT | __WALL) < 0 ||
            stopped.si_code != CLD_TRAPPED)
            return -EAGAIN;
        if (stopped.si_status >> 8 == PTRACE_EVENT_STOP)
            return (stopped.si_status & 0xff) == SIGTRAP ? 0 : -EAGAIN; /* or else somebody has stopped it */
        ptrace(PTRACE_CONT, pid, 0, (long)stopped.si_status);
        ptrace(PTRACE_INTERRUPT, pid, 0, 0);
    }
    return -EAGAIN;
}

/* The kernel starts such a section again if it is interrupted, and would not know of our detour. */
static bool may_be_in_restartable_sequence(const Plan *plan) {
    struct {
        uint64_t address;
        uint32_t rest[4];
    } configuration = {0};
    uint64_t section = 0;
    if (ptrace(GET_RSEQ_CONFIGURATION, plan->process->pid, sizeof configuration, &configuration) > 0 &&
        configuration.address)
        image_read(plan->image, configuration.address + RSEQ_SECTION_OFFSET, &section, sizeof section);
    return section != 0;
}

/* glibc waits for its own locks with a plain FUTEX_WAIT, and holds them all during a fork. */
static bool may_start_thread(const struct user_regs_struct *regs) {
    long call = (long)regs->orig_rax, result = -(long)regs->rax;
    bool was_asleep = result == EINTR || (result >= ERESTARTSYS && result <= ERESTART_RESTARTBLOCK);
    return call >= 0 && was_asleep && result != ERESTARTNOINTR &&
           !(call == SYS_futex && (regs->rsi & FUTEX_CMD_MASK) == FUTEX_WAIT);
}

static bool is_good_moment(const Plan *plan, const struct user_regs_struct *regs) {
    /* With all signals blocked, it is inside glibc's or Python's making of a thread or a process. */
    if (regs->cs != USER_CODE_64 || __builtin_popcountll(~plan->frame.old_mask) <= 4 ||
        !image_is_on_stack(plan->image, regs->rsp, plan->process->stat.forked) ||
        regs->rip - plan->code < (uint64_t)(stub_end - stub_start))
        return false;
    if (plan->injection->in_thread)
        return may_start_thread(regs);
    return (long)regs->orig_rax >= 0 || (plan->injection->may_stop_anywhere && !may_be_in_restartable_sequence(plan));
}

/* What the kernel would do on its way out, if we did not change the registers. */
static void plan_return(Frame *frame, const struct user_regs_struct *r) {
    frame->saved = (struct Saved){r->rax, r->rbx, r->rcx, r->rdx, r->rsi, r->rdi,    r->r8, r->r9,
                                  r->r10, r->r11, r->r12, r->r13, r->r14, r->eflags, r->rip};
    long result = (long)r->orig_rax >= 0 ? -(long)r->rax : 0;
    if (result != ERESTARTSYS && result != ERESTARTNOINTR && result != ERESTARTNOHAND &&
        result != ERESTART_RESTARTBLOCK)
        return;
    frame->saved.rax = result == ERESTART_RESTARTBLOCK ? SYS_restart_syscall : r->orig_rax;
    frame->saved.rip -= SYSCALL_BYTES;
    frame->restart = result == ERESTARTSYS      ? STUB_RESTART_IF_ASKED
                     : result == ERESTARTNOINTR ? STUB_RESTART_ALWAYS
                                                : STUB_RESTART_NEVER;
}

/* Nothing that the target uses is changed before PTRACE_SETREGS, and after that it needs us no more. */
static int divert(Plan *plan) {
    pid_t pid = plan->process->pid;
    Frame *frame = &plan->frame;
    struct user_regs_struct regs;
    if (ptrace(PTRACE_GETREGS, pid, 0, &regs) < 0 ||
        ptrace(PTRACE_GETSIGMASK, pid, sizeof frame->old_mask, &frame->old_mask) < 0 || !is_good_moment(plan, &regs))
        return -EAGAIN;
    plan_return(frame, &regs);
    regs.rsp -= STUB_RED_ZONE + STUB_FRAME_BYTES;
    regs.rip = plan->code;
    regs.orig_rax = UINT64_MAX;
    if (!image_write(plan->image, plan->code, stub_start, (size_t)(stub_end - stub_start)) ||
        !image_write(plan->image, regs.rsp, frame, sizeof *frame) || ptrace(PTRACE_SETREGS, pid, 0, &regs) < 0)
        return -EAGAIN;
    ptrace(PTRACE_SETSIGMASK, pid, sizeof frame->blocked_mask, &frame->blocked_mask);
    return 0;
}

/* In a process of its own, whose end lets go of a target that never stops, as in a call to a dead file server. */
static int trace(Plan *plan) {
    pid_t tracer = fork();
    if (tracer == 0) {
        alarm(PATIENCE_S);
        int r = stop(plan->process->pid);
        bool is_stopped = r >= 0;
        r = is_stopped ? divert(plan) : r;
        if (is_stopped)
            ptrace(PTRACE_DETACH, plan->process->pid, 0, 0);
        _exit(-r);
    }
    int status = 0;
    return tracer > 0 && waitpid(tracer, &status, 0) > 0 && WIFEXITED(status) ? -WEXITSTATUS(status) : -EAGAIN;
}

/* A stop would make these return with a part of their work done. */
static bool is_in_partial_call(const Process *process) {
    static const long calls[] = {SYS_write, SYS_writev, SYS_sendto, SYS_sendmsg, SYS_sendfile};
    char text[32] = "";
    file_read_at(process->directory, "syscall", text, sizeof text);
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (strtol(text, NULL, 10) == calls[i])
            return true;
    return false;
}

static int check_state(const Process *process, Error *error) {
    char status[8192] = "";
    file_read_at(process->directory, "status", status, sizeof status);
    double tracer = file_field_number(status, "TracerPid:", 0);
    const char *features = file_field(status, "x86_Thread_features:\t");
    if (features && strncmp(features, "shstk", strlen("shstk")) == 0)
        return error_set(error, -ENOTSUP, "has a shadow stack, and cannot be entered; start it under `leakbrake run`");
    if (tracer > 0)
        return error_set(error, -EBUSY, "has a debugger already, process %.0f; end or detach that first", tracer);
    if (is_in_partial_call(process))
        return error_set(error, -EAGAIN, "is blocked in a write, which entering would cut short; try again later");
    return 0;
}

int inject(const Process *process, const Interpreter *interpreter, const Injection *injection, Error *error) {
    Plan plan = {process,
                 &interpreter->image,
                 injection,
                 interpreter_spare_code(interpreter, (size_t)(stub_end - stub_start)),
                 {.in_thread = injection->in_thread,
                  .deadline = (uint64_t)injection->deadline_unix_s,
                  .soname = ATTACH_SONAME,
                  .entry = ATTACH_ENTRY,
                  .has_xsave = __builtin_cpu_supports("avx") != 0,
                  .blocked_mask = BLOCKED_MASK}};
    Frame *frame = &plan.frame;
    snprintf(frame->library, sizeof frame->library, "%s/" ATTACH_LIBRARY, injection->directory);
    snprintf(frame->directory, sizeof frame->directory, "%s", injection->directory);
    snprintf(frame->error_path, sizeof frame->error_path, "%s", injection->error_path);
    if (!plan.code || !find_functions(interpreter, frame->functions))
        return error_set(error, -ENOTSUP,
                         "runs a build of Python that cannot be entered; start it under `leakbrake run`");
    int r = check_state(process, error);
    if (r < 0)
        return r;
    r = trace(&plan);
    if (r == -EPERM)
        return check_state(process, error) ?: interpreter_explain_denial(error);
    return r < 0 ? error_set(error, -EAGAIN, "was never at a point where it could safely be entered; try again later")
                 : 0;
}
#else
int inject(UNUSED const Process *process, UNUSED const Interpreter *interpreter, UNUSED const Injection *injection,
           Error *error) {
    return error_set(error, -ENOTSUP, "can be entered only on x86-64; start it again under `leakbrake run`");
}
#endif
