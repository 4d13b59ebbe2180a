#include "diagnose/reader.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/confine.h"
#include "base/helper.h"
#include "base/names.h"

/* Each table on its way takes a descriptor. */
#define MAX_BACKLOG_FOR_HELD (16 << 10)

typedef enum ReaderMessage {
    READ_TABLE,      /* with its descriptor. data: the TableQuestion */
    READ_END,        /* the answer is due */
    READ_HELD_TABLE, /* the same two, with a HeldQuestion */
    READ_HELD_END,
    READ_PING,
    READ_GROWTH, /* data: the TableGrowth */
    READ_HELD,   /* data: the start of a Held */
    READ_PONG,
} ReaderMessage;

static struct {
    sd_event *loop;
    ReaderHandlers handlers;
    void *context;
    Helper *helper;
    unsigned open_questions;
} reader;

static int take_growth(const Message *message) {
    if (message->size != sizeof(TableGrowth))
        return -EPROTO;
    AUTO_FREE TableGrowth *growth = memcpy(must(malloc(sizeof *growth)), message->data, sizeof *growth);
    table_growth_check(growth);
    reader.handlers.on_growth(message->id, growth, reader.context);
    return 0;
}

static int take_held(const Message *message) {
    if (message->size < offsetof(Held, sites))
        return -EPROTO;
    AUTO_FREE Held *held = memcpy(must(malloc(sizeof *held)), message->data, message->size);
    held->count = (uint32_t)((message->size - offsetof(Held, sites)) / sizeof(HeldSite));
    held_check(held);
    reader.handlers.on_held(message->id, message->number, held, reader.context);
    return 0;
}

static int on_message(const Message *message, UNUSED void *context) {
    if (message->type == READ_PONG)
        return 0;
    if ((message->type != READ_GROWTH && message->type != READ_HELD) || reader.open_questions == 0)
        return -EPROTO;
    reader.open_questions--;
    return message->type == READ_GROWTH ? take_growth(message) : take_held(message);
}

static bool has_work(UNUSED void *context) {
    return reader.open_questions > 0;
}

static void on_gone(UNUSED void *context) {
    reader.open_questions = 0;
}

void reader_start(sd_event *loop, ReaderHandlers handlers, void *context) {
    reader = (typeof(reader)){loop, handlers, context, NULL, 0};
}

void reader_finish(void) {
    helper_destroy(reader.helper);
    reader.helper = NULL;
}

/* NULL if it cannot take a question now. */
static Channel *open_channel(void) {
    _Static_assert(sizeof(TableGrowth) <= sizeof(Held), "the larger answer bounds both");
    static const HelperKind kind = {NAME_READER, sizeof(Held), READ_PING, on_message, has_work, on_gone};
    reader.helper = reader.helper ?: helper_create(reader.loop, &kind, NULL);
    return reader.helper && helper_is_ready(reader.helper) ? helper_channel(reader.helper) : NULL;
}

int reader_ask(uint64_t id, const int *tables, size_t count, const TableQuestion *question) {
    Channel *channel = open_channel();
    if (!channel)
        return -EAGAIN;
    for (size_t i = 0; i < count; i++)
        channel_send_fd(channel, (Message){READ_TABLE, id, 0, (const char *)question, sizeof *question}, tables[i]);
    channel_send(channel, (Message){.type = READ_END, id});
    reader.open_questions++;
    return 0;
}

int reader_ask_held(uint64_t id, int64_t number, const HeldTable *tables, size_t count) {
    Channel *channel = open_channel();
    if (!channel || channel_backlog_bytes(channel) > MAX_BACKLOG_FOR_HELD)
        return -EAGAIN;
    for (const HeldTable *table = tables; table < tables + count; table++)
        channel_send_fd(channel,
                        (Message){READ_HELD_TABLE, id, 0, (const char *)&table->question, sizeof table->question},
                        table->fd);
    channel_send(channel, (Message){.type = READ_HELD_END, id, number});
    reader.open_questions++;
    return 0;
}

typedef struct Answers {
    TableGrowth growth;
    Held held;
} Answers;

typedef union AnyQuestion {
    TableQuestion of_growth;
    HeldQuestion of_held;
} AnyQuestion;

/* From a copy, so that the job cannot change what has been checked. It is mapped, so that none of it stays ours. */
static void read_table(int fd, const Message *message, Answers *answers) {
    Table *table = mmap(NULL, sizeof *table, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    AnyQuestion question;
    memcpy(&question, message->data, message->size);
    bool is_read = table != MAP_FAILED && pread(fd, table, sizeof *table, 0) == sizeof *table;
    if (is_read && message->type == READ_TABLE)
        table_add_growth(table, &question.of_growth, &answers->growth);
    else if (is_read)
        held_add_table(table, &question.of_held, &answers->held);
    munmap(table, sizeof *table);
    close(fd);
}

static void serve(Channel *channel, const Message *message, int fd) {
    static Answers answers;
    if (message->type == READ_TABLE || message->type == READ_HELD_TABLE) {
        read_table(fd, message, &answers);
    } else if (message->type == READ_END) {
        channel_send(channel,
                     (Message){READ_GROWTH, message->id, 0, (const char *)&answers.growth, sizeof answers.growth});
        memset(&answers.growth, 0, sizeof answers.growth);
    } else if (message->type == READ_HELD_END) {
        size_t size = held_finish(&answers.held);
        channel_send(channel, (Message){READ_HELD, message->id, message->number, (const char *)&answers.held, size});
        memset(&answers.held, 0, offsetof(Held, sites));
    } else {
        channel_send(channel, (Message){.type = READ_PONG});
    }
}

int reader_main(void) {
    if (confine_begin(NAME_READER) < 0)
        return EXIT_FAILURE;
    confine_end(NAME_READER);
    Channel *channel = channel_create(STDIN_FILENO, sizeof(AnyQuestion));
    Message message;
    for (int r, fd; (r = channel_receive(channel, &message, &fd)) >= 0; channel_flush(channel)) {
        if (r == 0)
            poll(&(struct pollfd){STDIN_FILENO, POLLIN | (channel_backlog_bytes(channel) > 0 ? POLLOUT : 0), 0}, 1, -1);
        else
            serve(channel, &message, fd);
    }
    _exit(EXIT_SUCCESS); /* the filter forbids what a sanitizer's exit handlers do */
}
