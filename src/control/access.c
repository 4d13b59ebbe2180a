#include "control/access.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/clock.h"
#include "control/listen.h"

#define MAX_TOKENS_PER_USER 32

const Token *tokens_issue(Token **tokens, uid_t uid, double now_s) {
    unsigned char bytes[TOKEN_BYTES];
    if (getrandom(bytes, sizeof bytes, GRND_NONBLOCK) != sizeof bytes)
        return NULL;
    size_t own = 1;
    for (Token **link = tokens, *old; (old = *link);) {
        own += old->uid == uid;
        if (old->expires_s > now_s && (old->uid != uid || own <= MAX_TOKENS_PER_USER)) {
            link = &old->next;
        } else {
            *link = old->next;
            free(old);
        }
    }
    Token *token = must(malloc(sizeof *token));
    *token = (Token){.next = *tokens, .uid = uid, .expires_s = now_s + TOKEN_LIFE_S};
    for (size_t i = 0; i < TOKEN_BYTES; i++)
        snprintf(token->text + 2 * i, 3, "%02x", bytes[i]);
    return *tokens = token;
}

void tokens_finish(Token **tokens) {
    for (Token *token; (token = *tokens);) {
        *tokens = token->next;
        free(token);
    }
}

/* In a time that does not tell how much of it was right. */
static bool is_same_token(const Token *token, const char *given) {
    unsigned difference = strlen(given) != sizeof token->text - 1;
    for (size_t i = 0; given[i] && i < sizeof token->text; i++)
        difference |= (unsigned char)(given[i] ^ token->text[i]);
    return difference == 0;
}

static bool is_allowed_name(const Config *config, const char *host) {
    Path name = path_format("%.*s", (int)strcspn(host, ":"), host);
    char own[256] = "";
    if (config->listen_beyond_loopback && gethostname(own, sizeof own - 1) == 0 && strcasecmp(own, name.text) == 0)
        return true;
    for (size_t i = 0; i < json_array_size(config->allowed_hosts); i++) {
        const char *allowed = json_string_value(json_array_get(config->allowed_hosts, i));
        if (strcasecmp(allowed, host) == 0 || fnmatch(allowed, name.text, FNM_CASEFOLD) == 0)
            return true;
    }
    return false;
}

int access_check_headers(const Api *api, Request *request, Error *error) {
    const char *host = request->host, *origin = request->origin, *authorization = request->authorization;
    const Config *config = api->guard->config;
    /* A web page can reach loopback under a name of its own, and would then be allowed to read the answers. */
    if (host && !(config->listen_beyond_loopback ? listen_is_address(host) : listen_is_loopback(host)) &&
        !is_allowed_name(config, host))
        return error_set(error, -EPERM,
                         "the Host header must name localhost, or one of allowed_hosts in the configuration");
    const char *page = origin ? strstr(origin, "://") : NULL;
    if (origin && !(page && ((host && strcasecmp(page + 3, host) == 0) || is_allowed_name(config, page + 3))))
        return error_set(error, -EPERM,
                         "the Origin must be the dashboard's own, or one of allowed_hosts in the configuration");

    /* Any other scheme is for a proxy in front of us. */
    if (!authorization || strncasecmp(authorization, "Bearer", strlen("Bearer")) != 0)
        return 0;
    const char *given = authorization + strlen("Bearer");
    for (const Token *token = api->tokens; token; token = token->next) {
        if (is_same_token(token, given + strspn(given, " ")) && token->expires_s > clock_now_s()) {
            request->caller =
                (Caller){.known = true, .is_on_tcp = true, .uid = token->uid, .expires_s = token->expires_s};
            return 0;
        }
    }
    return error_set(error, -EKEYEXPIRED,
                     "the token has expired, or is of an earlier daemon; `leakbrake dashboard` gives a new link");
}

bool access_owns(const Caller *caller, uid_t owner) {
    return caller->known && (caller->uid == 0 || caller->uid == owner);
}

bool access_gives_summary(const Guard *guard, const Caller *caller) {
    return caller->is_on_tcp && guard->config->public_summary && !guard->private;
}

bool access_sees(const Guard *guard, const Caller *caller, uid_t owner) {
    return access_owns(caller, owner) || access_gives_summary(guard, caller);
}

Detail access_detail(const Caller *caller, uid_t owner, Detail of_own_jobs) {
    return access_owns(caller, owner) ? of_own_jobs : DETAIL_PUBLIC;
}

int64_t access_query_owner(const Guard *guard, const Caller *caller) {
    return access_owns(caller, 0) || access_gives_summary(guard, caller) ? QUERY_ANY_OWNER : (int64_t)caller->uid;
}
