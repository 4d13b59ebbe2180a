/* Bounded strings, and the handling of text that users supply. */
#pragma once

#include "base/macros.h"

/* A sentence or two. What does not fit is cut off. */
typedef struct Text {
    char text[1024];
} Text;

void text_append(Text *text, const char *format, ...) PRINTF_LIKE(2);

/* Copies what fits, and replaces each byte that is not part of valid UTF-8 by '?'. */
void text_copy_utf8(char *target, size_t size, const char *source);

/* As above, and spells out control characters (\x1b), so that the result is safe on a terminal and in a log. */
void text_copy_printable(char *target, size_t size, const char *source);
Text text_printable(const char *source);

/* Cuts white space from both ends, in place. */
char *text_trim(char *text);

bool text_starts_with(const char *text, const char *prefix);

/* The index of `word` among `names` whatever its letter case, or -1. */
int text_find(const char *word, const char *const *names, size_t count);

/* Of two words, the one that takes fewer edits to turn into `typed`. `best` may be NULL. */
const char *text_nearer(const char *typed, const char *best, const char *other);

/* 0 if they are the same, and 1 if they have nothing in common. */
double text_edited_share(const char *a, const char *b);

/* A message is a row of clauses with "; " between them, so that it can continue a name. This makes each a sentence. */
Text text_as_sentences(const char *clauses);
