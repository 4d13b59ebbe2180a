/* The daemon's core in this process, on a made-up /proc and with no helpers. Link with --wrap=spawn_helper. */
#pragma once

#include "base/channel.h"
#include "control/access.h"

/* Above any real PID, so that no signal can reach a process. */
#define MOCK_PID 5000000

extern Api mock_api;
extern uid_t mock_ann, mock_bob;

/* Has Ann's processes MOCK_PID and the next two. `database` may be NULL. */
void mock_start(const char *database);
void mock_stop(void);

/* After mock_stop, on the processes as they are now. */
void mock_restart(const char *database);

/* Runs the loop until nothing more is due. */
void mock_settle(void);

typedef struct MockClient {
    struct Exchange *exchange;
    Channel *daemon_end, *our_end;
} MockClient;

/* UID_ANONYMOUS connects over TCP. */
MockClient mock_connect(uid_t uid);
void mock_disconnect(MockClient *client);

/* Passes it as the HTTP process would, and returns the exchange's verdict. */
int mock_send(MockClient *client, Message message);

/* False if none comes within that many turns of the loop. */
bool mock_receive(MockClient *client, int turns, Message *ret);
