#include "diagnose/reader.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/confine.h"
#include "base/helper.h"
#include "base/names.h"

typedef enum ReaderMessage {
    READ_TABLE, /* with its descriptor. data: the TableQuestion */
    READ_END,   /* the answer is due */
    READ_PING,
    READ_GROWTH, /* data: the TableGrowth */
    READ_PONG,
} ReaderMessage;

static struct {
    sd_event *loop;
    OnGrowth *on_growth;
    void *context;
    Helper *helper;
    unsigned open_questions;
} reader;

static int on_message(const Message *message, UNUSED void *context) {
    if (message->type == READ_PONG)
        return 0;
    if (message->type != READ_GROWTH || message->size != sizeof(TableGrowth) || reader.open_questions == 0)
        return -EPROTO;
    reader.open_questions--;
    AUTO_FREE TableGrowth *growth = memcpy(must(malloc(sizeof *growth)), message->data, sizeof *growth);
    table_growth_check(growth);
    reader.on_growth(message->id, growth, reader.context);
    return 0;
}

static bool has_work(UNUSED void *context) {
    return reader.open_questions > 0;
}

static void on_gone(UNUSED void *context) {
    reader.open_questions = 0;
}

void reader_start(sd_event *loop, OnGrowth *on_growth, void *context) {
    reader = (typeof(reader)){loop, on_growth, context, NULL, 0};
}

void reader_finish(void) {
    helper_destroy(reader.helper);
    reader.helper = NULL;
}

int reader_ask(uint64_t id, const int *tables, size_t count, const TableQuestion *question) {
    static const HelperKind kind = {NAME_READER, sizeof(TableGrowth), READ_PING, on_message, has_work, on_gone};
    reader.helper = reader.helper ?: helper_create(reader.loop, &kind, NULL);
    if (!reader.helper || !helper_is_ready(reader.helper))
        return -EAGAIN;
    Channel *channel = helper_channel(reader.helper);
    for (size_t i = 0; i < count; i++)
        channel_send_fd(channel, (Message){READ_TABLE, id, 0, (const char *)question, sizeof *question}, tables[i]);
    channel_send(channel, (Message){.type = READ_END, id});
    reader.open_questions++;
    return 0;
}

/* From a copy, so that the job cannot change what has been checked. */
static void read_table(int fd, const Message *message, TableGrowth *growth) {
    AUTO_FREE Table *table = must(aligned_alloc(_Alignof(Table), sizeof *table));
    TableQuestion question;
    memcpy(&question, message->data, sizeof question);
    if (pread(fd, table, sizeof *table, 0) == sizeof *table)
        table_add_growth(table, &question, growth);
    close(fd);
}

int reader_main(void) {
    static TableGrowth growth;
    if (confine_begin(NAME_READER) < 0)
        return EXIT_FAILURE;
    confine_end(NAME_READER);
    Channel *channel = channel_create(STDIN_FILENO, sizeof(TableQuestion));
    Message message;
    for (int r, fd; (r = channel_receive(channel, &message, &fd)) >= 0; channel_flush(channel)) {
        if (r == 0) {
            poll(&(struct pollfd){STDIN_FILENO, POLLIN | (channel_backlog_bytes(channel) > 0 ? POLLOUT : 0), 0}, 1, -1);
        } else if (message.type == READ_TABLE) {
            read_table(fd, &message, &growth);
        } else if (message.type == READ_END) {
            channel_send(channel, (Message){READ_GROWTH, message.id, 0, (const char *)&growth, sizeof growth});
            memset(&growth, 0, sizeof growth);
        } else {
            channel_send(channel, (Message){.type = READ_PONG});
        }
    }
    _exit(EXIT_SUCCESS); /* the filter forbids what a sanitizer's exit handlers do */
}
