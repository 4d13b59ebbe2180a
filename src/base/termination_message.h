/* What `run` and the recorder agree on, since both write a container's termination message. */
#pragma once

/* The kubelet keeps no more. */
#define TERMINATION_MAX_BYTES 4096
#define TERMINATION_MAX_REQUEST_BYTES 512

/* A message that starts otherwise is the job's own, and is left as it is. */
#define TERMINATION_START "leakbrake: "
/* The recorder's line, which comes last. */
#define TERMINATION_REQUEST "Its last large request was for "

/* "BYTES:PATH": the least that counts as large, and the message's file. */
#define TERMINATION_VARIABLE "LEAKBRAKE_LARGE_REQUESTS"
