/* Routes, rights, tokens, datagrams and restoring, through the messages that the HTTP process would send. */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/http_messages.h"
#include "control/archive.h"
#include "diagnose/step_count.h"
#include "mock_daemon.h"
#include "proc/roots.h"
#include "units.h"

#define PATIENCE 60000 /* turns of the loop */
#define JOBS "api/v1/jobs"

static json_t *answer;       /* to the last call */
static bool was_body_wanted; /* of it */

static Path database(void) {
    return path_format("%s/jobs.db", proc_root);
}

static int start(void **state) {
    int r = make_root(state);
    mock_start(database().text);
    return r;
}

static int stop(void **state) {
    mock_stop();
    field_set_json(&answer, NULL);
    return remove_root(state);
}

/* `line` is "METHOD path". Each further part of the head follows a '|', and starts with its HeadPart. */
static int call(uid_t uid, const char *line, const char *body) {
    Text head = {"M"};
    bool is_in_path = true;
    for (const char *at = line; *at; at++) {
        is_in_path = is_in_path && *at != '|';
        text_append(&head, is_in_path && (*at == ' ' || *at == '/') ? "|S" : "%c", *at);
    }
    size_t size = strlen(head.text) + 1;
    for (char *rest = head.text; strsep(&rest, "|");)
        ;
    CLEANUP(mock_disconnect) MockClient client = mock_connect(uid);
    Message reply;
    assert_int_equal(mock_send(&client, (Message){HTTP_HEAD, 1, body ? (int64_t)strlen(body) : 0, head.text, size}), 0);
    assert_true(mock_receive(&client, PATIENCE, &reply));
    was_body_wanted = body && reply.type == HTTP_SEND_BODY;
    if (was_body_wanted) {
        assert_int_equal(mock_send(&client, (Message){HTTP_BODY, 1, 0, body, strlen(body)}), 0);
        assert_true(mock_receive(&client, PATIENCE, &reply));
    }
    field_set_json(&answer, reply.type == HTTP_REPLY ? json_loads(reply.data + strlen(reply.data) + 1, 0, NULL) : NULL);
    return reply.type == HTTP_REPLY ? (int)reply.number : 200;
}

#define CALL(uid, body, ...) call(uid, path_format(__VA_ARGS__).text, body)

static Path watch(pid_t pid, const char *more) {
    assert_int_equal(call(mock_ann, "POST " JOBS, path_format("{\"pid\": %d%s}", pid, more).text), 201);
    return path_format("%s", json_get_text(answer, "id"));
}

static void end_process(pid_t pid, const Path *id) {
    put(path_format("%d/stat", pid).text, "");
    assert_int_equal(CALL(mock_ann, "{\"exit_code\": 3}", "POST " JOBS "/%s/exited", id->text), 200);
    mock_settle();
}

TEST(paths_and_methods) {
    assert_int_equal(call(mock_ann, "GET healthz", NULL), 200);
    assert_int_equal(call(mock_ann, "HEAD index.html", NULL), 200);
    assert_int_equal(call(mock_ann, "POST index.html", NULL), 405);
    assert_int_equal(call(mock_ann, "PUT " JOBS, NULL), 405);
    assert_int_equal(call(mock_ann, "GET api/v2/jobs", NULL), 404);
    assert_int_equal(call(mock_ann, "GET " JOBS "/a/series/b/c/d", NULL), 404);
    assert_int_equal(call(mock_ann, "GET " JOBS "/nothing", NULL), 404);
    assert_int_equal(call(mock_ann, "GET " JOBS "|Ksince_unix_s|Vtoday", NULL), 400);
    assert_int_equal(call(mock_ann, "POST " JOBS, "{\"pid\": 4999999}"), 422);
}

TEST(only_the_owner_and_root_may_change_a_job) {
    static const char *const routes[][2] = {
        {"PATCH", ""},     {"POST", "/pause"},        {"POST", "/resume"}, {"POST", "/why"}, {"POST", "/segment"},
        {"POST", "/step"}, {"POST", "/checkpointed"}, {"POST", "/exited"}, {"POST", "/stop"}};
    assert_int_equal(call(mock_bob, "POST " JOBS, "{\"pid\": 5000000}"), 403);
    Path id = watch(MOCK_PID, "");
    assert_string_equal(json_get_text(answer, "name"), "train.py");
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        Path line = path_format("%s " JOBS "/%s%s", routes[i][0], id.text, routes[i][1]);
        assert_int_equal(call(mock_bob, line.text, "{}"), 403);
        assert_int_equal(call(UID_ANONYMOUS, line.text, "{}"), 403);
        assert_false(was_body_wanted);
        assert_int_equal(call(i % 2 ? 0 : mock_ann, line.text, "{}"), 200);
    }
    assert_int_equal(call(mock_bob, "GET " JOBS "/train.py", NULL), 404);
    assert_int_equal(CALL(mock_bob, NULL, "DELETE " JOBS "/%s", id.text), 403);
    assert_int_equal(CALL(mock_ann, NULL, "DELETE " JOBS "/%s", id.text), 200);
    assert_int_equal(CALL(mock_ann, NULL, "GET " JOBS "/%s", id.text), 404);
}

TEST(rights_hold_for_a_job_that_has_left_memory) {
    Path id = watch(MOCK_PID, ", \"labels\": {\"secret\": \"1\"}, \"limit\": \"1M\", \"on_limit\": \"alert\"");
    for (int i = 0; i < 10 && json_array_size(json_object_get(answer, "alerts")) == 0; i++)
        CALL(mock_ann, NULL, "GET " JOBS "/%s|Kafter|V%.0f", id.text, json_get_number(answer, "revision"));
    Path alert = path_format("%s", json_get_text(json_array_get(json_object_get(answer, "alerts"), 0), "id"));
    end_process(MOCK_PID, &id);
    assert_null(mock_api.guard->registry.jobs);

    assert_int_equal(CALL(mock_bob, NULL, "GET " JOBS "/%s/series", id.text), 403);
    assert_int_equal(CALL(mock_bob, NULL, "POST api/v1/alerts/%s/mute", alert.text), 403);
    call(mock_bob, "GET " JOBS, NULL);
    assert_int_equal(json_array_size(json_object_get(answer, "items")), 0);
    call(mock_bob, "GET api/v1/alerts", NULL);
    assert_int_equal(json_array_size(json_object_get(answer, "items")), 0);
    assert_int_equal(call(UID_ANONYMOUS, "GET " JOBS "/train.py", NULL), 200);
    assert_null(json_object_get(answer, "labels"));

    assert_int_equal(CALL(mock_ann, NULL, "POST api/v1/alerts/%s/mute", alert.text), 200);
    mock_settle();
    assert_null(mock_api.guard->registry.jobs);
    assert_int_equal(call(mock_ann, "GET " JOBS "/train.py", NULL), 200);
    assert_true(json_get_number(answer, "exit_code") == 3);
    assert_true(json_get_flag(json_array_get(json_object_get(answer, "alerts"), 0), "muted"));
}

TEST(a_token_is_its_users_until_it_expires_or_is_replaced) {
    Path id = watch(MOCK_PID, "");
    assert_int_equal(call(mock_ann, "POST api/v1/tokens", NULL), 201);
    Path line = path_format("PATCH " JOBS "/%s|ABearer %s", id.text, json_get_text(answer, "token"));
    assert_int_equal(call(UID_ANONYMOUS, line.text, "{}"), 200);
    assert_int_equal(CALL(UID_ANONYMOUS, "{}", "%s0", line.text), 401);
    assert_int_equal(CALL(UID_ANONYMOUS, "{}", "%.*s", (int)strlen(line.text) - 1, line.text), 401);
    assert_int_equal(call(mock_bob, line.text, "{}"), 403); /* on the socket, only the kernel's word counts */
    for (int i = 0; i < 40; i++)
        tokens_issue(&mock_api.tokens, mock_bob, clock_now_s());
    assert_int_equal(call(UID_ANONYMOUS, line.text, "{}"), 200);
    for (int i = 0; i < 32; i++)
        tokens_issue(&mock_api.tokens, mock_ann, clock_now_s());
    assert_int_equal(call(UID_ANONYMOUS, line.text, "{}"), 401);
    const Token *old = tokens_issue(&mock_api.tokens, 0, clock_now_s() - TOKEN_LIFE_S - 1);
    assert_int_equal(CALL(UID_ANONYMOUS, NULL, "GET metrics|ABearer %s", old->text), 401);
}

TEST(host_and_origin_keep_other_sites_out) {
    json_array_append_new(mock_api.guard->config->allowed_hosts, json_string("*.lab.example"));
    static const struct {
        const char *headers;
        int status;
    } cases[] = {{"H[::1]:9740", 200},
                 {"HLOCALHOST|Ohttp://localhost", 200},
                 {"Hgpu.lab.example:80|Ohttps://gpu.lab.example", 200},
                 {"H", 403},
                 {"H10.0.0.1", 403},
                 {"Hlocalhost.example", 403},
                 {"Hlocalhost|Ohttp://localhost.example", 403},
                 {"Hlocalhost|O", 403}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(CALL(UID_ANONYMOUS, NULL, "GET index.html|%s", cases[i].headers), cases[i].status);
    assert_int_equal(call(mock_ann, "GET healthz|Hanything.example", NULL), 200);
}

TEST(an_http_process_that_lies_is_found_out) {
    static const Message lies[] = {{HTTP_BODY, 1, 0, "{}", 2},    {HTTP_WANT_MORE, 1, 0, "", 0},
                                   {HTTP_REPLY, 1, 200, "", 0},   {HTTP_HEAD, 1, 0, "MGET", 4},
                                   {HTTP_HEAD, 1, 0, "Sx", 3},    {HTTP_HEAD, 1, 0, "MGET\0U0", 8},
                                   {HTTP_HEAD, 1, -1, "MGET", 5}, {HTTP_HEAD, 1, HTTP_MAX_BODY + 1, "MGET", 5}};
    for (size_t i = 0; i < COUNT_OF(lies); i++) {
        CLEANUP(mock_disconnect) MockClient client = mock_connect(UID_ANONYMOUS);
        assert_int_equal(mock_send(&client, lies[i]), -EPROTO);
    }
}

static double datagram(const char *text) {
    int pair[2];
    struct ucred sender = {0};
    double step = -1;
    assert_int_equal(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair), 0);
    setsockopt(pair[0], SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int));
    send(pair[1], text, strlen(text), 0);
    int r = step_receive(pair[0], &sender, &step, NULL);
    assert_int_equal(step_receive(pair[0], &sender, &step, NULL), -EAGAIN);
    close(pair[0]);
    close(pair[1]);
    return r > 0 && sender.pid == getpid() ? step : -1;
}

TEST(datagrams) {
    assert_true(isnan(datagram("1 step")) && datagram("1 step 42\n") == 42);
    static const char *const wrong[] = {"",
                                        "2 step",
                                        "1 step -1",
                                        "1 step 1.5",
                                        "1 step 1000000000000001",
                                        "1 step 1                                                                   "};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_true(datagram(wrong[i]) == -1);
}

TEST(a_restart_takes_up_what_runs_and_closes_what_does_not) {
    Path paused = watch(MOCK_PID, ", \"limit\": \"1G\""), gone = watch(MOCK_PID + 1, ""),
         reused = watch(MOCK_PID + 2, "");
    assert_int_equal(CALL(mock_ann, NULL, "POST " JOBS "/%s/pause", paused.text), 200);
    double revision = json_get_number(answer, "revision");
    double paused_unix_s = registry_find_id(&mock_api.guard->registry, paused.text)->record->paused_unix_s;
    mock_stop();
    put("5000001/stat", "");
    put("5000002/stat", "5000002 (other) S 1 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 78 0 0 0 0 0 7\n");
    mock_restart(database().text);

    assert_near(registry_find_id(&mock_api.guard->registry, paused.text)->record->paused_unix_s, paused_unix_s, 1e-11);
    CALL(mock_ann, NULL, "GET " JOBS "/%s", paused.text);
    assert_string_equal(json_get_text(answer, "state"), "paused");
    assert_true(json_get_number(answer, "limit_bytes") == GIB && json_get_number(answer, "revision") > revision);
    assert_int_equal(mock_api.guard->registry.live_count, 1);
    for (const Path *id = &gone; id; id = id == &gone ? &reused : NULL) {
        CALL(mock_ann, NULL, "GET " JOBS "/%s", id->text);
        assert_string_equal(json_get_text(answer, "state"), "finished");
        assert_string_equal(json_get_text(json_array_get(json_object_get(answer, "events"), 0), "message"),
                            "ended while no daemon was watching");
    }
}

TEST(a_job_stays_in_memory_while_an_older_query_may_lack_it) {
    Path id = watch(MOCK_PID, "");
    Fetch *fetch = archive_fetch(&(Query){QUERY_LATEST, QUERY_ANY_OWNER, .limit = 1}, NULL);
    end_process(MOCK_PID, &id);
    assert_non_null(registry_find_id(&mock_api.guard->registry, id.text));
    fetch_release(&fetch);
    mock_settle();
    assert_null(registry_find_id(&mock_api.guard->registry, id.text));
}

#define WITH_DAEMON(test) cmocka_unit_test_setup_teardown(test, start, stop)

int test_control(void) {
    const struct CMUnitTest tests[] = {
        WITH_DAEMON(paths_and_methods),
        WITH_DAEMON(only_the_owner_and_root_may_change_a_job),
        WITH_DAEMON(rights_hold_for_a_job_that_has_left_memory),
        WITH_DAEMON(a_token_is_its_users_until_it_expires_or_is_replaced),
        WITH_DAEMON(host_and_origin_keep_other_sites_out),
        WITH_DAEMON(an_http_process_that_lies_is_found_out),
        cmocka_unit_test(datagrams),
        WITH_DAEMON(a_restart_takes_up_what_runs_and_closes_what_does_not),
        WITH_DAEMON(a_job_stays_in_memory_while_an_older_query_may_lack_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
