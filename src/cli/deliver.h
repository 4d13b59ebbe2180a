/* The process that takes one notice to one receiver. It is the command-line program, which has the HTTP client. */
#pragma once

/* Standard input is a socket with {receiver, notice}. The cause of a failure is written back to it. */
int deliver_main(void);
