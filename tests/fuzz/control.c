#include "control.h"

#include <assert.h>
#include <math.h>
#include <string.h>
#include <sys/socket.h>

#include "../unit/fixture.h"
#include "../unit/mock_daemon.h"
#include "base/clock.h"
#include "base/http_messages.h"
#include "control/archive.h"
#include "control/commands.h"
#include "control/restore.h"
#include "diagnose/step_count.h"

#define STORED_ID "j-00000001"
#define TURNS 12
#define MAX_MESSAGES 16

static void clean_up(void) {
    mock_stop();
    remove_root(NULL);
}

static void begin(void) {
    static bool has_started;
    if (has_started)
        return;
    has_started = true;
    make_root(NULL);
    mock_start(NULL);
    mock_api.guard->config->keep_jobs = 4;
    atexit(clean_up);
}

static void end(void) {
    Error error;
    for (Job *job; (job = mock_api.guard->registry.jobs);)
        control_forget(mock_api.guard, job, true, &error);
    mock_settle();
    tokens_finish(&mock_api.tokens);
}

/* Whatever is sent, a reply is JSON or text and never a 500, and a stranger never sees a command. */
static void check_replies(MockClient *client, bool is_stranger) {
    Message reply;
    if (!mock_receive(client, TURNS, &reply) || reply.type != HTTP_REPLY)
        return;
    assert(reply.number >= 200 && reply.number < 500);
    json_auto_t *answer = json_loads(reply.data + strlen(reply.data) + 1, 0, NULL);
    assert(answer || strcmp(reply.data, "application/json") != 0);
    const json_t *first = json_array_get(json_object_get(answer, "items"), 0);
    assert(!is_stranger || !(json_object_get(answer, "command") || json_object_get(first, "command")));
}

/* A line is a message: a digit for the caller, a letter for its type, and its data with | for NUL. */
void fuzz_control(char *text, UNUSED size_t size) {
    begin();
    MockClient clients[] = {mock_connect(0), mock_connect(mock_ann), mock_connect(mock_bob),
                            mock_connect(UID_ANONYMOUS)};
    Token *token = (Token *)tokens_issue(&mock_api.tokens, mock_bob, clock_now_s());
    memset(token->text, 'b', sizeof token->text - 1);
    char *line;
    for (int count = 0; count < MAX_MESSAGES && (line = strsep(&text, "\n")) && strlen(line) >= 2; count++) {
        size_t caller = (unsigned char)line[0] % COUNT_OF(clients), length = strlen(line + 2);
        bool is_head = line[1] == 'h' || line[1] == 'H';
        Message message = {is_head          ? HTTP_HEAD
                           : line[1] == 'b' ? HTTP_BODY
                                            : (uint32_t)line[1] % (HTTP_PONG + 1),
                           1, line[1] == 'H', line + 2, length + is_head};
        for (char *rest = is_head ? line + 2 : NULL; strsep(&rest, "|");)
            ;
        if (mock_send(&clients[caller], message) < 0)
            break;
        check_replies(&clients[caller], caller >= 2);
    }
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        mock_disconnect(&clients[i]);
    end();
}

static void ask(const char *head, size_t size) {
    CLEANUP(mock_disconnect) MockClient client = mock_connect(0);
    mock_send(&client, (Message){HTTP_HEAD, 1, 0, head, size});
    check_replies(&client, false);
}
#define ASK(path) ask("MGET\0" path, sizeof "MGET\0" path)

/* A stored document, of a running job or a finished one. */
void fuzz_restore(char *text, UNUSED size_t size) {
    Error error;
    begin();
    store_write(archive_store(), &(Change){STORED_ID, text, NULL}, 1, NULL, &error);
    store_each_running(archive_store(), restore_job, mock_api.guard, &error);
    mock_settle();
    ASK("Sapi\0Sv1\0Sjobs\0S" STORED_ID);
    ASK("Sapi\0Sv1\0Salerts");
    ASK("Sapi\0Sv1\0Soverview");
    ASK("Smetrics");
    archive_delete(STORED_ID);
    end();
}

/* Datagrams, with a line for each. */
void fuzz_datagram(char *text, UNUSED size_t size) {
    static int pair[2] = {-1, -1};
    if (pair[0] < 0 && (socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) < 0 ||
                        setsockopt(pair[0], SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) < 0))
        abort();
    AUTO_FREE StepCount *count = step_count_create();
    double steps = 0, number;
    struct ucred sender;
    for (char *line; (line = strsep(&text, "\n"));) {
        send(pair[1], line, strlen(line), 0);
        double before = steps;
        if (step_receive(pair[0], &sender, &number, NULL) == DATAGRAM_STEP)
            steps = step_count_from_job(count, steps, sender.pid, number);
        assert(steps >= before && isfinite(steps));
    }
}
