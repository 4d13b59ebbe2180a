/* What one user takes of the daemon, so that nobody can keep it from guarding the others. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Stands for every caller without a token. */
#define UID_ANONYMOUS ((uid_t)-1)

/* It holds a few seconds' worth. All zero at the start. */
typedef struct TokenBucket {
    double paid_until_s;
} TokenBucket;

typedef struct Account {
    struct Account *next;
    uid_t uid;
    char name[64]; /* empty until it has been looked up, and if there is none */
    bool is_looked_up;
    bool is_exempt; /* root, and the user that the daemon runs as */
    size_t connections, processes, probes, body_bytes, fetches;
    TokenBucket requests, overviews, messages, cpu;
} Account;

/* Takes as many tokens as come in over `seconds`. It may go into debt. */
void token_bucket_spend(TokenBucket *bucket, double seconds, double now_s);

/* How long until the debt is paid; 0 if there is none. */
double token_bucket_wait_s(const TokenBucket *bucket, double now_s);

/* For a step, or a message or connection from a probe. False if it should be dropped. */
bool account_takes_message(Account *account, double now_s);
