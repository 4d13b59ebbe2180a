#include "base/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/macros.h"

#define CAPABILITY_BITS 64

/* Returns whether there was any to lower. */
static bool lower_ambient(uint64_t kept) {
    bool has_lowered = false;
    for (unsigned long number = 0; number < CAPABILITY_BITS; number++)
        if (!(kept & CAPABILITY(number)) && prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_IS_SET, number, 0, 0) > 0)
            has_lowered |= prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_LOWER, number, 0, 0) == 0;
    return has_lowered;
}

int confine_ambient_capabilities(uint64_t kept, const char *helper_name) {
    if (!lower_ambient(kept))
        return 0;
    execv("/proc/self/exe", (char *[]){(char *)helper_name, NULL});
    return -errno;
}

int confine_capabilities(uint64_t kept, const char *helper_name) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    int r = confine_ambient_capabilities(kept, helper_name);
    if (r < 0)
        return r;
    if (syscall(SYS_capget, &header, sets) < 0)
        return -errno;
    bool has_more = false;
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        uint32_t mask = (uint32_t)(kept >> 32 * i);
        has_more = has_more || (sets[i].permitted & ~mask);
        sets[i].permitted &= mask;
        sets[i].effective &= mask;
        sets[i].inheritable &= mask;
    }
    /* Root would get them all back with its next exec, were it not for no_new_privs. */
    return has_more && (syscall(SYS_capset, &header, sets) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0) ? -errno
                                                                                                              : 0;
}

#if defined(__x86_64__) || defined(__AARCH64EL__)

#ifdef __x86_64__
#define ARCHITECTURE AUDIT_ARCH_X86_64
#define OLDER_CALLS SYS_poll, SYS_epoll_wait, SYS_time,
#else
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#define OLDER_CALLS
#endif

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define JUMP(test, value, if_true, if_false) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, if_true, if_false)
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define REFUSE BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)

int confine_to_descriptors(void) {
    static const unsigned allowed[] = {OLDER_CALLS SYS_read,
                                       SYS_pread64,
                                       SYS_write,
                                       SYS_writev,
                                       SYS_close,
                                       SYS_recvfrom,
                                       SYS_recvmsg,
                                       SYS_sendto,
                                       SYS_sendmsg,
                                       SYS_shutdown,
                                       SYS_ppoll,
                                       SYS_epoll_pwait,
                                       SYS_epoll_ctl,
                                       SYS_mmap,
                                       SYS_munmap,
                                       SYS_mremap,
                                       SYS_brk,
                                       SYS_madvise,
                                       SYS_futex,
                                       SYS_clock_gettime,
                                       SYS_gettimeofday,
                                       SYS_getrandom,
                                       SYS_rt_sigprocmask,
                                       SYS_rt_sigreturn,
                                       SYS_sigaltstack,
                                       SYS_restart_syscall,
                                       SYS_exit,
                                       SYS_exit_group};
    // clang-format off
    static const struct sock_filter start[] = {
        LOAD(arch), JUMP(BPF_JEQ, ARCHITECTURE, 1, 0), REFUSE,
        LOAD(nr),
        /* Only a descriptor's flags. With F_SETOWN it could have signals sent to the daemon. */
        JUMP(BPF_JEQ, SYS_fcntl, 0, 4), LOAD(args[1]), JUMP(BPF_JGT, F_SETFL, 0, 1), REFUSE, ALLOW,
        /* Only TCP's options. With SO_LINGER it could make the daemon's close() wait. */
        JUMP(BPF_JEQ, SYS_setsockopt, 0, 4), LOAD(args[1]), JUMP(BPF_JEQ, IPPROTO_TCP, 1, 0), REFUSE, ALLOW,
    };
    // clang-format on
    struct sock_filter code[COUNT_OF(start) + 2 * COUNT_OF(allowed) + 1];
    unsigned short count = 0;
    for (size_t i = 0; i < COUNT_OF(start); i++)
        code[count++] = start[i];
    for (size_t i = 0; i < COUNT_OF(allowed); i++) {
        code[count++] = (struct sock_filter)JUMP(BPF_JEQ, allowed[i], 0, 1);
        code[count++] = (struct sock_filter)ALLOW;
    }
    code[count++] = (struct sock_filter)REFUSE;
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){count, code}, 0, 0) < 0)
        return -errno;
    return 0;
}

#else

int confine_to_descriptors(void) {
    return -EOPNOTSUPP;
}

#endif

int confine_begin(const char *helper_name) {
    int r = confine_capabilities(0, helper_name);
    if (r < 0) {
        log_line("%s cannot drop its capabilities: %s", helper_name, strerror(-r));
        return r;
    }
    prctl(PR_SET_NAME, helper_name);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGTERM, SIG_IGN); /* a service's stop sends it to us too, and we leave with the daemon */
    file_close_from(STDERR_FILENO + 1, -1);
    file_silence(STDOUT_FILENO);
    return 0;
}

void confine_end(const char *helper_name) {
    int r = confine_to_descriptors();
    if (r < 0)
        log_line("%s runs without a system call filter: %s", helper_name, strerror(-r));
}
