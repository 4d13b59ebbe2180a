#include "control/exchange.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/assets.h"
#include "base/clock.h"
#include "base/http_messages.h"
#include "base/list.h"
#include "base/timer.h"
#include "control/archive.h"
#include "control/routes.h"
#include "control/stream.h"
#include "guard/look.h"

#define MAX_WAIT_S 20
/* A request that costs more CPU time than this counts as several. */
#define USUAL_COST_S 0.0002
/* Bodies that are on their way. A caller who would pass either bound waits. */
#define MAX_BODY_BYTES (16 << 20)
#define MAX_BODY_BYTES_PER_USER (2 << 20)
#define ROOM_POLL_S 0.02
/* Fetches take turns, so one user may have only a few in the queue. */
#define MAX_FETCHES_PER_USER 16
/* In real seconds, and well within a client's own patience. After these, the answer makes do without. */
#define LOOK_PATIENCE_S 2.0
#define COMMAND_PATIENCE_S 1.0
#define QUERY_PATIENCE_S 5.0

/* What it is waiting for. */
typedef enum Wait {
    WAIT_HEAD,
    WAIT_QUOTA,
    WAIT_BODY_ROOM,
    WAIT_BODY,
    WAIT_CHANGE, /* of a job */
    WAIT_LOOK,
    WAIT_FETCH_ROOM,
    WAIT_FETCH,
    WAIT_STORE,  /* to have what the reply says */
    WAIT_READER, /* of a stream, to take what it was sent */
    WAIT_FEED,
} Wait;

struct Exchange {
    Api *api;
    Caller caller;
    Channel *channel;
    uint64_t id;
    sd_event_source *timer;
    Wait wait;
    List *queue; /* that it waits in, or NULL */
    double started_s;

    Request request;
    Account *account;
    size_t body_size, booked_bytes;
    int refusal; /* a negative errno, or 0 */
    Error error;
    Reply reply;
    Fetch *fetch;
    uint64_t ticket;
    Stream *stream;
};

/* Each `run` waits for its job to change, so those are many, and are not looked at after every event. */
static List awaiting_change, awaiting_other;
static size_t body_bytes;

static void wait_for(Exchange *exchange, Wait wait, double until_s) {
    bool is_other = wait == WAIT_LOOK || wait == WAIT_FETCH || wait == WAIT_STORE || wait == WAIT_FEED;
    List *queue = wait == WAIT_CHANGE ? &awaiting_change : is_other ? &awaiting_other : NULL;
    if (queue != exchange->queue && exchange->queue)
        list_remove_item(exchange->queue, exchange);
    if (queue != exchange->queue && queue)
        list_append(queue, exchange);
    exchange->queue = queue;
    exchange->wait = wait;
    timer_set(exchange->timer, until_s);
}

static void send_message(Exchange *exchange, HttpMessage type, int64_t number, const char *data, size_t size) {
    channel_send(exchange->channel, (Message){type, exchange->id, number, data, size});
}

static void release_body_room(Exchange *exchange) {
    if (exchange->account)
        exchange->account->body_bytes -= exchange->booked_bytes;
    body_bytes -= exchange->booked_bytes;
    exchange->booked_bytes = 0;
}

static void release_fetch(Exchange *exchange) {
    if (exchange->fetch)
        exchange->account->fetches--;
    fetch_release(&exchange->fetch);
}

static void end_request(Exchange *exchange) {
    release_fetch(exchange);
    release_body_room(exchange);
    request_finish(&exchange->request);
    reply_finish(&exchange->reply);
    stream_destroy(&exchange->stream);
    wait_for(exchange, WAIT_HEAD, INFINITY);
}

/* At once, since the JSON may share parts with a job that changes while the reply waits. */
static void render(Reply *reply) {
    if (reply->json && !reply->text) {
        reply->text = must(json_dumps(reply->json, JSON_COMPACT | JSON_DIGITS));
        reply->type = "application/json";
    }
}

static void send_reply(Exchange *exchange) {
    Reply *reply = &exchange->reply;
    render(reply);
    if (reply->asset) {
        send_message(exchange, HTTP_ASSET, reply->asset - assets, NULL, 0);
    } else {
        AUTO_FREE char *data = NULL;
        int size = asprintf(&data, "%s%c%s", reply->type, '\0', reply->text);
        send_message(exchange, HTTP_REPLY, reply->status ?: 200, must(size < 0 ? NULL : data), (size_t)size);
    }
    end_request(exchange);
}

static void refuse(Exchange *exchange, int code) {
    reply_finish(&exchange->reply);
    exchange->reply = reply_of_error(code, &exchange->error);
    send_reply(exchange);
}

static void note_activity(const Exchange *exchange) {
    if (exchange->request.caller.known)
        exchange->api->active_s = fmax(exchange->api->active_s, clock_now_s());
}

static void start_fetch(Exchange *exchange) {
    const Reply *reply = &exchange->reply;
    Account *account = exchange->account;
    bool is_query = reply->need == NEED_STORED;
    if (is_query && !account->is_exempt && account->fetches >= MAX_FETCHES_PER_USER) {
        wait_for(exchange, WAIT_FETCH_ROOM, clock_now_s() + ROOM_POLL_S);
        return;
    }
    account->fetches++;
    exchange->fetch = is_query ? archive_fetch(&reply->query, reply->text) : fetch_command(reply->directory);
    wait_for(exchange, WAIT_FETCH, clock_now_s() + clock_speed * (is_query ? QUERY_PATIENCE_S : COMMAND_PATIENCE_S));
}

static void read_stream(Exchange *exchange) {
    AUTO_FREE char *text = NULL;
    note_activity(exchange);
    ssize_t size = stream_read(exchange->stream, exchange->api->guard, &text);
    if (size == 0) {
        wait_for(exchange, WAIT_FEED, stream_due_s(exchange->stream));
    } else if (size > 0) {
        send_message(exchange, HTTP_STREAM_DATA, 0, text, (size_t)size);
        wait_for(exchange, WAIT_READER, INFINITY);
    } else {
        send_message(exchange, HTTP_STREAM_END, 0, NULL, 0);
        end_request(exchange);
    }
}

static void feed_stream(Exchange *exchange) {
    exchange->reply.need = NEED_STORED;
    if (stream_needs_history(exchange->stream, exchange->api->guard, &exchange->reply.query))
        start_fetch(exchange);
    else
        read_stream(exchange);
}

static void handle(Exchange *exchange) {
    Request *request = &exchange->request;
    Reply *reply = &exchange->reply;
    reply_finish(reply);
    int r = routes_handle(exchange->api, request, reply, &exchange->error);
    stored_jobs_finish(&request->stored);
    note_activity(exchange);
    if (r < 0) {
        refuse(exchange, r);
    } else if (reply->need == NEED_CHANGE) {
        wait_for(exchange, WAIT_CHANGE, clock_now_s() + MAX_WAIT_S);
    } else if (reply->need == NEED_LOOK) {
        wait_for(exchange, WAIT_LOOK, clock_now_s() + clock_speed * LOOK_PATIENCE_S);
    } else if (reply->need != NEED_NOTHING) {
        start_fetch(exchange);
    } else if (reply->is_stream) {
        exchange->stream = stream_create(request);
        send_message(exchange, HTTP_STREAM_START, 0, NULL, 0);
        wait_for(exchange, WAIT_READER, INFINITY);
    } else if (reply->json && request->caller.known && (exchange->ticket = archive_ticket())) {
        /* What the daemon has said of a job must survive its death. */
        render(reply);
        wait_for(exchange, WAIT_STORE, clock_now_s() + ARCHIVE_PATIENCE_S);
    } else {
        send_reply(exchange);
    }
}

static void ask_for_body(Exchange *exchange) {
    size_t size = exchange->body_size;
    if (body_bytes + size > MAX_BODY_BYTES || exchange->account->body_bytes + size > MAX_BODY_BYTES_PER_USER) {
        wait_for(exchange, WAIT_BODY_ROOM, clock_now_s() + ROOM_POLL_S);
        return;
    }
    exchange->booked_bytes = size;
    exchange->account->body_bytes += size;
    body_bytes += size;
    send_message(exchange, HTTP_SEND_BODY, 0, NULL, 0);
    wait_for(exchange, WAIT_BODY, INFINITY);
}

static void begin(Exchange *exchange) {
    if (exchange->refusal < 0)
        refuse(exchange, exchange->refusal);
    else if (exchange->body_size > 0 && exchange->request.caller.known)
        ask_for_body(exchange);
    else
        handle(exchange);
}

static double request_cost_s(const Exchange *exchange) {
    return 1.0 / (double)exchange->api->guard->config->requests_per_s;
}

static int take_head(Exchange *exchange, const Message *message) {
    Request *request = &exchange->request;
    end_request(exchange); /* a stream that was asked for with HEAD never ends otherwise */
    if (message->number < 0 || message->number > HTTP_MAX_BODY ||
        request_parse_head(request, message->data, message->size) < 0)
        return -EPROTO;
    request->caller = exchange->caller;
    exchange->body_size = (size_t)message->number;
    exchange->started_s = clock_now_s();
    int r = request->caller.is_on_tcp ? access_check_headers(exchange->api, request, &exchange->error) : 0;
    exchange->refusal = r < 0 ? r : routes_check(exchange->api, request, &exchange->error);

    /* A caller who is over the quota is slowed and not refused, so that no script breaks. */
    Account *account = exchange->account = registry_account(&exchange->api->guard->registry, request->caller.uid);
    double wait_s = account->is_exempt ? 0 : token_bucket_wait_s(&account->requests, exchange->started_s);
    token_bucket_spend(&account->requests, request_cost_s(exchange), exchange->started_s);
    if (wait_s > 0)
        wait_for(exchange, WAIT_QUOTA, exchange->started_s + wait_s);
    else
        begin(exchange);
    return 0;
}

static int take_body(Exchange *exchange, const Message *message) {
    release_body_room(exchange);
    if (message->type == HTTP_BAD_BODY) {
        refuse(exchange,
               message->number == HTTP_BODY_TOO_LARGE
                   ? error_set(&exchange->error, -EFBIG, "the body is larger than %d KiB", HTTP_MAX_BODY >> 10)
                   : error_set(&exchange->error, -EINVAL, "the body is not a JSON object%s%.200s",
                               message->size ? ": " : "", message->data));
        return 0;
    }
    json_decref(exchange->request.body);
    exchange->request.body = json_loadb(message->data, message->size, 0, NULL);
    if (!json_is_object(exchange->request.body))
        return -EPROTO;
    handle(exchange);
    return 0;
}

static void charge(Exchange *exchange, double cpu_before_s) {
    double extra = (clock_seconds(CLOCK_THREAD_CPUTIME_ID) - cpu_before_s) / USUAL_COST_S - 1;
    if (exchange->account && !exchange->stream && extra > 0)
        token_bucket_spend(&exchange->account->requests, extra * request_cost_s(exchange), clock_now_s());
}

int exchange_take_message(Exchange *exchange, const Message *message) {
    double cpu_s = clock_seconds(CLOCK_THREAD_CPUTIME_ID);
    int r = 0;
    if (message->type == HTTP_HEAD)
        r = take_head(exchange, message);
    else if ((message->type == HTTP_BODY || message->type == HTTP_BAD_BODY) && exchange->wait == WAIT_BODY)
        r = take_body(exchange, message);
    else if (message->type == HTTP_WANT_MORE && exchange->wait == WAIT_READER)
        feed_stream(exchange);
    else
        r = -EPROTO;
    charge(exchange, cpu_s);
    return r;
}

static void take_fetch(Exchange *exchange) {
    Request *request = &exchange->request;
    token_bucket_spend(&exchange->account->requests,
                       fetch_cost_s(exchange->fetch) / USUAL_COST_S * request_cost_s(exchange), clock_now_s());
    if (exchange->reply.need == NEED_COMMAND)
        request->command = fetch_take_command(exchange->fetch);
    else
        request->stored = fetch_take_jobs(exchange->fetch);
    release_fetch(exchange);
    if (!exchange->stream) {
        handle(exchange);
        return;
    }
    stream_take_history(exchange->stream, &request->stored);
    stored_jobs_finish(&request->stored);
    read_stream(exchange);
}

static int on_timer(UNUSED sd_event_source *source, UNUSED uint64_t usec, void *context) {
    Exchange *exchange = context;
    double cpu_s = clock_seconds(CLOCK_THREAD_CPUTIME_ID);
    if (exchange->wait == WAIT_QUOTA || exchange->wait == WAIT_BODY_ROOM)
        begin(exchange);
    else if (exchange->wait == WAIT_CHANGE || exchange->wait == WAIT_LOOK)
        handle(exchange);
    else if (exchange->wait == WAIT_FETCH_ROOM)
        start_fetch(exchange);
    else if (exchange->wait == WAIT_FETCH)
        take_fetch(exchange);
    else if (exchange->wait == WAIT_STORE)
        send_reply(exchange);
    else if (exchange->wait == WAIT_FEED)
        feed_stream(exchange);
    charge(exchange, cpu_s);
    return 0;
}

static bool can_go_on(const Exchange *exchange, double now_s) {
    if (exchange->wait == WAIT_STORE)
        return archive_has_settled(exchange->ticket, now_s);
    if (exchange->wait == WAIT_FEED)
        return stream_due_s(exchange->stream) <= now_s;
    if (exchange->wait == WAIT_FETCH)
        return fetch_is_done(exchange->fetch);
    const Job *job = registry_find_key(&exchange->api->guard->registry, exchange->reply.job_key);
    return !job || !look_is_requested(job);
}

/* Each goes on in an event of its own, so that the guard has its turn between them. */
void exchanges_wake(void) {
    double now_s = clock_now_s();
    FOR_EACH_ITEM (Exchange, exchange, &awaiting_other)
        if (can_go_on(exchange, now_s))
            timer_set(exchange->timer, 0);
}

void exchanges_wake_for_job(const Job *job) {
    FOR_EACH_ITEM (Exchange, exchange, &awaiting_change)
        if (exchange->reply.job_key == job->key && exchange->reply.job_revision != job->record->revision)
            timer_set(exchange->timer, 0);
}

Exchange *exchange_create(Api *api, const Caller *caller, Channel *channel, uint64_t id) {
    Exchange *exchange = must(malloc(sizeof *exchange));
    *exchange = (Exchange){.api = api, .caller = *caller, .channel = channel, .id = id, .started_s = clock_now_s()};
    sd_event_add_time(api->guard->loop, &exchange->timer, CLOCK_MONOTONIC, UINT64_MAX, 1, on_timer, exchange);
    must(exchange->timer);
    return exchange;
}

void exchange_destroy(Exchange *exchange) {
    end_request(exchange);
    sd_event_source_unref(exchange->timer);
    free(exchange);
}

bool exchange_has_shown_token(const Exchange *exchange) {
    return exchange->account && exchange->account->uid != UID_ANONYMOUS;
}

double exchange_started_s(const Exchange *exchange) {
    return exchange->started_s;
}
