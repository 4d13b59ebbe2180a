/* Who is calling, and what they may see. */
#pragma once

#include "control/request.h"
#include "guard/guard.h"

#define TOKEN_BYTES 24
#define TOKEN_LIFE_S (24 * 3600.0)

typedef struct Token {
    struct Token *next;
    char text[2 * TOKEN_BYTES + 1];
    uid_t uid;
    double expires_s;
} Token;

/* What the routes work on. */
typedef struct Api {
    Guard *guard;
    Token *tokens;   /* newest first */
    double active_s; /* when a known caller last needed the daemon */
    Path url;        /* empty while there is no TCP port */
    int (*open_port)(void *context, Error *error);
    void *context;
} Api;

/* NULL if the kernel has no randomness to give. */
const Token *tokens_issue(Token **tokens, uid_t uid, double now_s);
void tokens_finish(Token **tokens);

/* For a request over TCP. A valid token makes its caller known. */
int access_check_headers(const Api *api, Request *request, Error *error);

bool access_owns(const Caller *caller, uid_t owner);

/* Whether the caller gets names and figures of jobs that are not theirs. */
bool access_gives_summary(const Guard *guard, const Caller *caller);

/* Whether the caller sees that user's jobs at all, and in how much detail. */
bool access_sees(const Guard *guard, const Caller *caller, uid_t owner);
Detail access_detail(const Caller *caller, uid_t owner, Detail of_own_jobs);

/* The owner whose jobs a query for this caller is about, or QUERY_ANY_OWNER. */
int64_t access_query_owner(const Guard *guard, const Caller *caller);
