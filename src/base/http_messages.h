/* What the daemon and its HTTP process say to each other. A message's id is that of a connection. */
#pragma once

#define HTTP_MAX_HEADERS (16 << 10)
#define HTTP_MAX_BODY (256 << 10)
#define HTTP_MAX_CONNECTIONS 10512

typedef enum HttpMessage {
    /* From the daemon. */
    HTTP_CONNECTION,   /* with its descriptor */
    HTTP_HANG_UP,      /* the daemon has closed it */
    HTTP_SEND_BODY,    /* the caller may send one */
    HTTP_REPLY,        /* number: the status. data: the content type, a NUL, and the content */
    HTTP_ASSET,        /* number: its place in `assets` */
    HTTP_STREAM_START, /* the reply is a stream of events */
    HTTP_STREAM_DATA,
    HTTP_STREAM_END,
    HTTP_PING,

    /* From the HTTP process, which is not trusted. */
    HTTP_HEAD,      /* number: the most that the body can have, or 0. data: parts, each a HeadPart, text and a NUL */
    HTTP_BODY,      /* data: a JSON object, written anew from what was parsed */
    HTTP_BAD_BODY,  /* number: HTTP_BODY_TOO_LARGE, or 0. data: what the parser found wrong */
    HTTP_WANT_MORE, /* of a stream */
    HTTP_CLOSED,
    HTTP_PONG,
} HttpMessage;

#define HTTP_BODY_TOO_LARGE 1

typedef enum HeadPart {
    HEAD_METHOD = 'M',
    HEAD_SEGMENT = 'S', /* of the path, decoded */
    HEAD_KEY = 'K',     /* of the query; its value follows */
    HEAD_VALUE = 'V',
    HEAD_HOST = 'H',
    HEAD_ORIGIN = 'O',
    HEAD_AUTHORIZATION = 'A',
    HEAD_LAST_EVENT_ID = 'L',
} HeadPart;
