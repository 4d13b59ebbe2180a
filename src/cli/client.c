#include "cli/client.h"

#include <assert.h>
#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/log.h"

#define MAX_FDS 4

Path client_escape(const char *text) {
    char *escaped = must(curl_easy_escape(NULL, text, (int)strnlen(text, 300)));
    Path path = path_format("%s", escaped);
    curl_free(escaped);
    return path;
}

Path client_job_path(const char *job, const char *suffix) {
    return path_format("/api/v1/jobs/%s%s", client_escape(*job ? job : " ").text, suffix);
}

void transfer_start(Transfer *transfer, const Path *socket, const char *method, const char *path, const json_t *body,
                    double timeout_s) {
    *transfer = (Transfer){.multi = must(curl_multi_init()), .easy = must(curl_easy_init())};
    transfer->stream = must(open_memstream(&transfer->text, &transfer->size));
    CURL *easy = transfer->easy;
    curl_easy_setopt(easy, CURLOPT_UNIX_SOCKET_PATH, socket->text);
    curl_easy_setopt(easy, CURLOPT_URL, path_format("http://localhost%s", path).text);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_PROXY, ""); /* whatever http_proxy says */
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, lround(1000 * timeout_s));
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer->stream);
    AUTO_FREE char *text = body ? must(json_dumps(body, JSON_COMPACT)) : NULL;
    if (text)
        curl_easy_setopt(easy, CURLOPT_COPYPOSTFIELDS, text);
    curl_multi_add_handle(transfer->multi, easy);
}

void transfer_finish(Transfer *transfer) {
    if (!transfer->multi)
        return;
    curl_multi_remove_handle(transfer->multi, transfer->easy);
    curl_easy_cleanup(transfer->easy);
    curl_multi_cleanup(transfer->multi);
    fclose(transfer->stream);
    free(transfer->text);
    *transfer = (Transfer){0};
}

static int take_answer(Transfer *transfer, Error *error) {
    int left;
    const CURLMsg *message = curl_multi_info_read(transfer->multi, &left);
    CURLcode result = message ? message->data.result : CURLE_RECV_ERROR;
    if (result != CURLE_OK)
        return error_set(error, -ECONNRESET, "the daemon did not answer (%s)", curl_easy_strerror(result));
    long status = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
    fflush(transfer->stream);
    if (status < 400)
        return 1;
    json_auto_t *answer = json_loads(transfer->text, 0, NULL);
    const char *message_text = json_get_text(json_object_get(answer, "error"), "message");
    int code = status == 400 ? -EINVAL : status == 404 ? -ENOENT : -EREMOTEIO;
    return *message_text ? error_set(error, code, "%s", message_text)
                         : error_set(error, code, "the daemon answered with status %ld", status);
}

int transfer_wait(Transfer *transfer, const int *fds, size_t fd_count, double seconds, Error *error) {
    assert(fd_count <= MAX_FDS);
    struct curl_waitfd waits[MAX_FDS];
    for (size_t i = 0; i < fd_count; i++)
        waits[i] = (struct curl_waitfd){.fd = fds[i], .events = CURL_WAIT_POLLIN};
    int running = 0;
    curl_multi_perform(transfer->multi, &running);
    if (running) {
        curl_multi_poll(transfer->multi, waits, (unsigned)fd_count, (int)ceil(1000 * clamp(seconds, 0, 60)), NULL);
        curl_multi_perform(transfer->multi, &running);
    }
    return running ? 0 : take_answer(transfer, error);
}

int client_call(const Path *socket, const char *method, const char *path, const json_t *body, json_t **ret,
                Error *error) {
    return client_call_within(CLIENT_TIMEOUT_S, socket, method, path, body, ret, error);
}

int client_call_within(double timeout_s, const Path *socket, const char *method, const char *path, const json_t *body,
                       json_t **ret, Error *error) {
    CLEANUP(transfer_finish) Transfer transfer;
    transfer_start(&transfer, socket, method, path, body, timeout_s);
    int r;
    while ((r = transfer_wait(&transfer, NULL, 0, timeout_s, error)) == 0)
        ;
    if (r < 0 || !ret)
        return r;
    /* What is not JSON, such as a series, is handed on as one string. */
    *ret = transfer.text[0] == '{' ? json_loads(transfer.text, 0, NULL) : json_string(transfer.text);
    return *ret ? 0 : error_set(error, -EBADMSG, "the daemon's answer cannot be read");
}

int client_ask(const char *method, const char *path, const json_t *body, json_t **ret, Error *error) {
    Path socket;
    int r = locate_daemon(START_FOR_HISTORY, &socket, error);
    return r < 0 ? r : client_call(&socket, method, path, body, ret, error);
}

int client_list(const char *path, double since_unix_s, json_t **ret_items, Error *error) {
    json_auto_t *items = json_array();
    Path cursor = {""};
    do {
        json_auto_t *page = NULL;
        int r = client_ask(
            "GET", path_format("%s?limit=100&since_unix_s=%.0f&cursor=%s", path, since_unix_s, cursor.text).text, NULL,
            &page, error);
        if (r < 0 && r != -ENOENT)
            return r;
        if (*json_get_text(page, "history_unreadable"))
            log_line("some finished jobs are missing from this list, since they cannot be read: %s",
                     json_get_text(page, "history_unreadable"));
        json_array_extend(items, json_object_get(page, "items"));
        cursor = path_format("%s", json_get_text(page, "next"));
    } while (cursor.text[0]);
    *ret_items = json_incref(items);
    return 0;
}

int client_find_obvious_job(Path *ret_id, Error *error) {
    json_auto_t *overview = NULL;
    int r = client_ask("GET", "/api/v1/overview", NULL, &overview, error);
    if (r < 0)
        return r;
    const json_t *found = NULL;
    size_t index;
    json_t *job;
    json_array_foreach (json_object_get(overview, "jobs"), index, job) { /* those that run, and then the latest */
        if (*json_get_text(job, "parent_id"))
            continue;
        if (found && !json_text_is(job, "state", "finished"))
            return error_set(error, -EINVAL, "several jobs are running, so name one; `leakbrake list` shows them");
        found = found ?: job;
    }
    *ret_id = path_format("%s", json_get_text(found, "id"));
    return found ? 0 : error_set(error, -ENOENT, "there are no jobs; start one with `leakbrake run`");
}
