#include "cli/deliver.h"

#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/confine.h"
#include "base/file.h"
#include "base/names.h"
#include "base/paths.h"
#include "base/spawn.h"
#include "config.h"
#include "proc/process.h"
#include "record/receiver.h"

#define TRIES 4
#define TRY_S 10L
#define MAX_RETRY_AFTER_S 600.0
#define COMMAND_S 30.0

/* Slack reads <...> as a link or a mention, and Mattermost @name and [text](address). A job's name must not be able to
 * call a whole channel, so a space of no width goes where it breaks those. */
static json_t *slack_message(const json_t *notice) {
    static const char special[] = "&<>@]";
    static const char *const safe[] = {"&amp;", "&lt;", "&gt;", "@\u200b", "]\u200b"};
    char escaped[5 * sizeof(Text)] = "", *end = escaped;
    Text text = text_printable(json_get_text(notice, "text"));
    for (const char *at = text.text; *at; at++) {
        const char *found = *at == ']' && at[1] != '(' ? NULL : strchr(special, *at);
        end = stpcpy(end, found ? safe[found - special] : (char[]){*at, '\0'});
    }
    return json_pack("{s:o, s:b, s:b}", "text", json_text(escaped), "mrkdwn", false, "unfurl_links", false);
}

static size_t discard(UNUSED char *data, size_t size, size_t count, UNUSED void *context) {
    return size * count;
}

/* The libcurl of a portable build was made for no distribution, and so does not know where this one's roots are. */
static void trust_host_certificates(CURL *easy) {
    static const char *const bundles[] = {
        "/etc/ssl/certs/ca-certificates.crt", /* Debian, Ubuntu, Arch */
        "/etc/pki/tls/certs/ca-bundle.crt",   /* RHEL and its kin */
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        "/etc/ssl/ca-bundle.pem", /* SUSE */
        "/etc/ssl/cert.pem",
    };
    const char *built_in = NULL;
#if LIBCURL_VERSION_NUM >= 0x074600
    const curl_version_info_data *library = curl_version_info(CURLVERSION_NOW);
    built_in = library->age >= CURLVERSION_SEVENTH ? library->cainfo : NULL;
#endif
    if (!built_in || access(built_in, R_OK) == 0)
        return;
    for (size_t i = 0; i < COUNT_OF(bundles); i++)
        if (access(bundles[i], R_OK) == 0) {
            curl_easy_setopt(easy, CURLOPT_CAINFO, bundles[i]);
            return;
        }
}

/* Returns -EAGAIN if another try may work. libcurl's own messages may quote the address, so they are not used. */
static int post_once(const char *address, const char *body, double *ret_retry_after_s, Error *error) {
    CURL *easy = must(curl_easy_init());
    struct curl_slist *headers =
        curl_slist_append(curl_slist_append(NULL, "Content-Type: application/json"), "Expect:");
    curl_easy_setopt(easy, CURLOPT_URL, address);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "leakbrake/" PACKAGE_VERSION);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, body);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT, TRY_S);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, discard);
    trust_host_certificates(easy);
    CURLcode result = curl_easy_perform(easy);
    long status = 0;
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    curl_off_t retry_after_s = 0;
    curl_easy_getinfo(easy, CURLINFO_RETRY_AFTER, &retry_after_s);
    *ret_retry_after_s = clamp((double)retry_after_s, 0, MAX_RETRY_AFTER_S);
    curl_easy_cleanup(easy);
    curl_slist_free_all(headers);
    if (result != CURLE_OK)
        return error_set(error, -EAGAIN, "%s", curl_easy_strerror(result));
    return status / 100 == 2 ? 0
                             : error_set(error, status == 429 || status >= 500 ? -EAGAIN : -EIO,
                                         "it answered with status %ld", status);
}

static int post(const json_t *receiver, json_t *notice, Error *error) {
    json_auto_t *message = json_text_is(receiver, "kind", "slack") ? slack_message(notice) : json_incref(notice);
    AUTO_FREE char *body = must(json_dumps(message, JSON_COMPACT | JSON_DIGITS));
    int tries = json_text_is(notice, "change", "test") ? 1 : TRIES, r = -EAGAIN;
    double retry_after_s = 0;
    for (int done = 0; r == -EAGAIN && done < tries; done++) {
        clock_sleep(done > 0 ? fmax(pow(4, done - 1), retry_after_s) : 0);
        r = post_once(json_get_text(receiver, "target"), body, &retry_after_s, error);
    }
    return r;
}

static void export_details(const json_t *notice) {
    static const struct {
        const char *variable, *key;
    } details[] = {{"LEAKBRAKE_CHANGE", "change"},     {"LEAKBRAKE_HOST", "host"},     {"LEAKBRAKE_USER", "user"},
                   {"LEAKBRAKE_MESSAGE", "text"},      {"LEAKBRAKE_ALERT", "id"},      {"LEAKBRAKE_JOB", "job_id"},
                   {"LEAKBRAKE_JOB_NAME", "job_name"}, {"LEAKBRAKE_KIND", "kind"},     {"LEAKBRAKE_LEVEL", "level"},
                   {"LEAKBRAKE_RESOURCE", "resource"}, {"LEAKBRAKE_DEVICE", "device"}, {"LEAKBRAKE_ETA_S", "eta_s"}};
    for (size_t i = 0; i < COUNT_OF(details); i++) {
        const json_t *value = json_object_get(notice, details[i].key)
                                  ?: json_object_get(json_object_get(notice, "alert"), details[i].key);
        setenv(details[i].variable,
               json_is_number(value) ? path_format("%.0f", json_number_value(value)).text
                                     : text_printable(json_string_value(value) ?: "").text,
               1);
    }
}

static pid_t start_command(const json_t *receiver, const json_t *notice, int output) {
    const char *target = json_get_text(receiver, "target");
    json_auto_t *words = json_text_is(receiver, "kind", "shell") ? json_pack("[sss]", "/bin/sh", "-c", target)
                                                                 : receiver_split_command(target);
    AUTO_FREE char **arguments = must(calloc(json_array_size(words) + 1, sizeof *arguments));
    for (size_t i = 0; i < json_array_size(words); i++)
        arguments[i] = (char *)json_string_value(json_array_get(words, i));
    int input[2];
    if (!arguments[0] || pipe2(input, O_CLOEXEC) < 0)
        return -EINVAL;
    AUTO_FREE char *text = must(json_dumps(notice, JSON_COMPACT | JSON_DIGITS));
    fcntl(input[1], F_SETFL, O_NONBLOCK); /* it fits the pipe, so a command that does not read cannot hold us */
    dprintf(input[1], "%s\n", text);
    close(input[1]);
    export_details(notice);
    pid_t pid = spawn_program(arguments[0], arguments, environ, input[0], output);
    close(input[0]);
    return pid;
}

static int run_command(const json_t *receiver, const json_t *notice, Error *error) {
    int output[2], status = 0;
    pid_t pid = pipe2(output, O_CLOEXEC) < 0 ? -errno : start_command(receiver, notice, output[1]);
    if (pid < 0)
        return error_set(error, pid, "it cannot be started: %s", strerror(-pid));
    fcntl(output[0], F_SETFL, O_NONBLOCK);
    Text said = {""};
    bool has_ended = false;
    for (double end_s = clock_now_s() + COMMAND_S; !has_ended; clock_sleep(0.01)) {
        has_ended = waitpid(pid, &status, WNOHANG) != 0;
        char chunk[1 << 16];
        ssize_t length = read(output[0], chunk, sizeof chunk);
        text_append(&said, "%.*s", length > 0 ? (int)length : 0, chunk);
        if (!has_ended && clock_now_s() > end_s && kill(-pid, SIGKILL) == 0)
            return error_set(error, -ETIMEDOUT, "it was killed after %.0f s", COMMAND_S);
    }
    int code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    return code == 0 ? 0
                     : error_set(error, -EIO, "it exited with status %d%s%.200s", code, *said.text ? ": " : "",
                                 text_trim(said.text));
}

/* When our parent leaves, it starts one of us for each notice that it still has, and they must arrive in order. */
static void await_turn(double pid) {
    ProcessStat first, now;
    if (!(pid > 0) || process_peek((pid_t)pid, &first) < 0)
        return;
    while (process_peek((pid_t)pid, &now) >= 0 && now.state != 'Z' && now.start_ticks == first.start_ticks)
        clock_sleep(0.02);
}

int deliver_main(void) {
    prctl(PR_SET_NAME, NAME_DELIVER);
    signal(SIGTERM, SIG_IGN); /* a service's stop sends it to us too, and the daemon waits a moment for us */
    file_close_from(STDERR_FILENO + 1, -1);
    /* The daemon's privileges are for guarding, and a hook must not inherit them. */
    if (file_number_at(AT_FDCWD, "/proc/self/oom_score_adj") < 0)
        file_write_at(AT_FDCWD, "/proc/self/oom_score_adj", "0");
    if (getpriority(PRIO_PROCESS, 0) < 0)
        setpriority(PRIO_PROCESS, 0, 0);
    Error error = {"its order cannot be read"};
    int dropped = confine_ambient_capabilities(0, NAME_DELIVER);
    if (dropped < 0) {
        error_set(&error, 0, "the daemon's capabilities cannot be dropped: %s", strerror(-dropped));
        send(STDIN_FILENO, error.text, strlen(error.text), MSG_NOSIGNAL);
        return 1;
    }

    json_auto_t *order = json_loadf(stdin, 0, NULL);
    json_t *receiver = json_object_get(order, "receiver"), *notice = json_object_get(order, "notice");
    await_turn(json_get_number(order, "after_pid"));
    bool is_command = json_text_is(receiver, "kind", "command") || json_text_is(receiver, "kind", "shell");
    int r = !notice ? -EINVAL : is_command ? run_command(receiver, notice, &error) : post(receiver, notice, &error);
    if (r < 0)
        send(STDIN_FILENO, error.text, strlen(error.text), MSG_NOSIGNAL);
    return r < 0;
}
