/* The code that a target's main thread is sent into. It is copied, so it refers to nothing outside itself, and it finds
 * its own way back, so the tracer can leave at once, or die. */
#include "cli/attach/stub.h"

    .section .note.GNU-stack, "", %progbits

#ifdef __x86_64__
#include <sys/syscall.h>

#define PAGE 4096
#define XSAVE_HEADER 512
#define XSAVE_PARTS 0x800ff /* all registers that a call may change; they fit in a page */
#define SIG_SETMASK 2
#define SA_RESTART 0x10000000
#define EINTR 4
#define PROT_READ_WRITE 3
#define MAP_PRIVATE_ANONYMOUS 0x22
#define RTLD_NOW 2
#define RTLD_NOLOAD 4

    .section .rodata
    .globl stub_start, stub_end
    .hidden stub_start, stub_end

/* The thread may be anywhere, also inside malloc. So this part only has `load` called at a safe moment. */
stub_start:
    mov %rsp, %rbx
    cld
    lea STUB_BLOCKED_MASK(%rbx), %rsi
    call set_mask
    and $-64, %rsp
    sub $PAGE, %rsp
    lea XSAVE_HEADER(%rsp), %rdi
    xor %eax, %eax
    mov $8, %ecx
    rep stosq
    fxsave64 (%rsp)
    cmpb $0, STUB_HAS_XSAVE(%rbx)
    je 1f
    mov $XSAVE_PARTS, %eax
    xor %edx, %edx
    xsave64 (%rsp)
1:  call *STUB_ERRNO_LOCATION(%rbx)
    mov %rax, %r12
    mov (%r12), %r13d
    call *STUB_IS_INITIALIZED(%rbx)
    test %eax, %eax
    jz restore

    mov $SYS_mmap, %eax
    xor %edi, %edi
    mov $PAGE, %esi
    mov $PROT_READ_WRITE, %edx
    mov $MAP_PRIVATE_ANONYMOUS, %r10d
    or $-1, %r8
    xor %r9d, %r9d
    syscall
    test %rax, %rax
    js restore
    mov %rax, %rdi
    mov %rbx, %rsi
    mov $STUB_REQUEST_BYTES, %ecx
    rep movsb
    cmpb $0, STUB_IN_THREAD(%rbx)
    jne in_thread
    lea load(%rip), %rdi
    mov %rax, %rsi
    call *STUB_ADD_PENDING_CALL(%rbx)
    jmp restore

/* Only for a thread that has long been asleep in a system call, and so holds no lock of malloc's. */
in_thread:
    lea STUB_SCRATCH(%rbx), %rdi
    xor %esi, %esi
    lea load(%rip), %rdx
    mov %rax, %rcx
    call *STUB_PTHREAD_CREATE(%rbx)
    test %eax, %eax
    jnz restore
    mov STUB_SCRATCH(%rbx), %rdi
    call *STUB_PTHREAD_DETACH(%rbx)

restore:
    mov %r13d, (%r12)
    fxrstor64 (%rsp)
    cmpb $0, STUB_HAS_XSAVE(%rbx)
    je 1f
    mov $XSAVE_PARTS, %eax
    xor %edx, %edx
    xrstor64 (%rsp)

/* A signal that came meanwhile would have ended the system call with EINTR. Python's handlers count on that. */
1:  cmpb $STUB_RESTART_ALWAYS, STUB_RESTART(%rbx)
    je go_back
    mov $SYS_rt_sigpending, %eax
    lea STUB_SCRATCH(%rbx), %rdi
    mov $8, %esi
    syscall
    mov STUB_OLD_MASK(%rbx), %r14
    not %r14
    and STUB_SCRATCH(%rbx), %r14
next_signal:
    bsf %r14, %rdi
    jz go_back
    btr %rdi, %r14
    inc %edi
    mov $SYS_rt_sigaction, %eax
    xor %esi, %esi
    lea STUB_SCRATCH(%rbx), %rdx
    mov $8, %r10d
    syscall
    cmpq $1, (%rdx) /* SIG_DFL or SIG_IGN */
    jbe next_signal
    cmpb $STUB_RESTART_NEVER, STUB_RESTART(%rbx)
    je 1f
    testl $SA_RESTART, 8(%rdx)
    jnz next_signal
1:  movq $-EINTR, STUB_REGISTERS(%rbx)
    addq $2, STUB_RETURN(%rbx) /* past the instruction */

go_back:
    lea STUB_OLD_MASK(%rbx), %rsi
    call set_mask
    lea STUB_REGISTERS(%rbx), %rsp
    .irp register, rax, rbx, rcx, rdx, rsi, rdi, r8, r9, r10, r11, r12, r13, r14
    pop %\register
    .endr
    popfq
    ret $STUB_RED_ZONE

set_mask:
    mov $SYS_rt_sigprocmask, %eax
    mov $SIG_SETMASK, %edi
    xor %edx, %edx
    mov $8, %r10d
    syscall
    ret

/* load(request): a pending call of Python's, or a new thread. After the deadline, the directory may be anybody's. */
load:
    push %rbx
    push %r12
    push %r12
    mov %rdi, %rbx
    cmpb $0, STUB_IN_THREAD(%rbx)
    je 1f
    call *STUB_GIL_ENSURE(%rbx)
    mov %eax, %r12d
1:  mov $SYS_time, %eax
    xor %edi, %edi
    syscall
    cmp STUB_DEADLINE(%rbx), %rax
    jge loaded
    lea STUB_SONAME(%rbx), %rdi /* one from an earlier attach is used again */
    mov $RTLD_NOW | RTLD_NOLOAD, %esi
    call *STUB_DLOPEN(%rbx)
    test %rax, %rax
    jnz 1f
    lea STUB_LIBRARY(%rbx), %rdi
    mov $RTLD_NOW, %esi
    call *STUB_DLOPEN(%rbx)
    test %rax, %rax
    jz failed
1:  mov %rax, %rdi
    lea STUB_ENTRY(%rbx), %rsi
    call *STUB_DLSYM(%rbx)
    test %rax, %rax
    jz failed
    lea STUB_DIRECTORY(%rbx), %rdi
    lea STUB_ERROR_PATH(%rbx), %rsi
    call *%rax
    jmp loaded
failed:
    call *STUB_DLERROR(%rbx)
    mov %rax, %rdi
    lea STUB_ERROR_PATH(%rbx), %rsi
    mov $SYS_symlink, %eax
    syscall
loaded:
    cmpb $0, STUB_IN_THREAD(%rbx)
    je 1f
    mov %r12d, %edi
    call *STUB_GIL_RELEASE(%rbx)
1:  mov $SYS_munmap, %eax
    mov %rbx, %rdi
    mov $PAGE, %esi
    syscall
    xor %eax, %eax
    pop %r12
    pop %r12
    pop %rbx
    ret
stub_end:
#endif
