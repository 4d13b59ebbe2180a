#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/output.h"

/* No browser is started, since its arguments would show the token to everybody. */
int command_dashboard(Arguments *arguments, Error *error) {
    Path socket;
    json_auto_t *job = NULL, *grant = NULL;
    int r = locate_daemon(START_ALWAYS, &socket, error);
    if (r >= 0 && arguments->word_count > 0)
        r = client_call(&socket, "GET", client_job_path(arguments->words[0], "").text, NULL, &job, error);
    if (r >= 0)
        r = client_call(&socket, "POST", "/api/v1/tokens", NULL, &grant, error);
    if (r < 0)
        return r;

    const char *base = json_get_text(grant, "url");
    long port = strtol(strrchr(base, ':') + 1, NULL, 10);
    json_object_set_new(grant, "url",
                        json_sprintf("%s#/%s%s?token=%s", base, job ? "jobs/" : "", json_get_text(job, "id"),
                                     json_get_text(grant, "token")));
    if (arguments->json) {
        output_json(stdout, grant);
        return EXIT_SUCCESS;
    }
    puts(json_get_text(grant, "url"));
    fflush(stdout);
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    log_line("the link carries your rights until %s, so keep it to yourself",
             output_clock(json_get_number(grant, "expires_unix_s")).text);
    if (getenv("SSH_CONNECTION"))
        log_line("on your own computer, first open a tunnel: ssh -N -L %ld:127.0.0.1:%ld %s", port, port, host);
    return EXIT_SUCCESS;
}
