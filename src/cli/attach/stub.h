/* What inject.c leaves on the target's stack for stub.S: offsets in bytes, from the lowest address up. */
#pragma once

/* The request, of which the stub keeps a copy until the recorder is loaded. First come functions of the target's. */
#define STUB_ERRNO_LOCATION 0
#define STUB_IS_INITIALIZED 8
#define STUB_ADD_PENDING_CALL 16
#define STUB_GIL_ENSURE 24
#define STUB_GIL_RELEASE 32
#define STUB_PTHREAD_CREATE 40
#define STUB_PTHREAD_DETACH 48
#define STUB_DLOPEN 56
#define STUB_DLSYM 64
#define STUB_DLERROR 72
#define STUB_FUNCTIONS 10
#define STUB_IN_THREAD 80
#define STUB_DEADLINE 88
#define STUB_SONAME 96
#define STUB_ENTRY 128
#define STUB_LIBRARY 160
#define STUB_DIRECTORY 256
#define STUB_ERROR_PATH 352
#define STUB_REQUEST_BYTES 448

/* How to go back. */
#define STUB_HAS_XSAVE 448
#define STUB_BLOCKED_MASK 456
#define STUB_OLD_MASK 464
#define STUB_RESTART 472
#define STUB_SCRATCH 480
#define STUB_REGISTERS 528 /* rax, rbx, rcx, rdx, rsi, rdi, r8 to r14, the flags and the return address */
#define STUB_RETURN 640
#define STUB_FRAME_BYTES 648
#define STUB_RED_ZONE 128

/* What a signal's handler does to the system call that we interrupted. */
#define STUB_RESTART_ALWAYS 0 /* or there is none */
#define STUB_RESTART_NEVER 1
#define STUB_RESTART_IF_ASKED 2 /* with SA_RESTART */
