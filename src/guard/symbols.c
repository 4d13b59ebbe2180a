#include "guard/symbols.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "guard/incidents.h"
#include "guard/inquiry.h"
#include "guard/top.h"

/* In real seconds, and less than those who asked the reader will wait. */
#define PATIENCE_S 1.5
#define POLL_S 0.1
#define MAX_STACKS 256
#define MAX_LISTED 64
#define MAX_WAITING 8
#define MAX_FILE 512

typedef struct Stack {
    char *text;
    double asked_s;
    bool is_known;
    List frames; /* of NativeFrame */
} Stack;

/* One of the two. */
typedef struct Waiting {
    TableGrowth *growth;
    Held *held;
    int64_t number;
} Waiting;

typedef struct Symbols {
    List stacks; /* the latest to be used last */
    List waiting;
} Symbols;

void symbols_start(Job *job) {
    job->live->symbols = must(calloc(1, sizeof(Symbols)));
}

static void destroy_stack(Stack *stack) {
    fields_list_finish(&native_frame_schema, &stack->frames);
    free(stack->text);
    free(stack);
}

static void destroy_waiting(Waiting *waiting) {
    free(waiting->growth);
    free(waiting->held);
    free(waiting);
}

void symbols_finish(Job *job) {
    AUTO_FREE Symbols *symbols = job->live->symbols;
    FOR_EACH_ITEM (Stack, stack, &symbols->stacks)
        destroy_stack(stack);
    FOR_EACH_ITEM (Waiting, waiting, &symbols->waiting)
        destroy_waiting(waiting);
    list_finish(&symbols->stacks);
    list_finish(&symbols->waiting);
}

static Stack *find_stack(const Symbols *symbols, const char *text) {
    FOR_EACH_ITEM (Stack, stack, &symbols->stacks)
        if (strcmp(stack->text, text) == 0)
            return stack;
    return NULL;
}

/* One answer has far fewer stacks than are kept, so none of its own is dropped. */
static const Stack *use_stack(Job *job, const Native *native) {
    Symbols *symbols = job->live->symbols;
    char text[NATIVE_STACK_BYTES];
    text_copy_utf8(text, sizeof text, native->stack);
    Stack *stack = find_stack(symbols, text);
    list_remove_item(&symbols->stacks, stack);
    if (!stack) {
        stack = must(malloc(sizeof *stack));
        *stack = (Stack){.text = must(strdup(text)), .asked_s = clock_now_s()};
        job_touch(job);
    }
    if (symbols->stacks.count == MAX_STACKS)
        destroy_stack(list_remove(&symbols->stacks, 0));
    list_append(&symbols->stacks, stack);
    return stack;
}

/* The parts of a site that its names go into. `library` may be NULL. */
typedef struct Place {
    Native *native;
    SourceLine *lines;
    size_t line_count;
    char *library;
    size_t library_size;
    bool is_of_python;
} Place;

#define MAX_PLACES (HELD_MAX_SITES + GROWTH_MAX_SITES)

static Place place_of_site(Site *site) {
    return (Place){&site->native, site->lines,          COUNT_OF(site->lines),
                   site->library, sizeof site->library, site->lines[0].line || site->package[0]};
}

static size_t list_places(const Waiting *waiting, Place places[static MAX_PLACES]) {
    size_t count = 0;
    if (waiting->growth) {
        places[count++] = place_of_site(&waiting->growth->busiest);
        for (size_t i = 0; i < waiting->growth->count; i++)
            places[count++] = place_of_site(&waiting->growth->sites[i]);
        return count;
    }
    Shortage *failed = &waiting->held->failed;
    places[count++] = (Place){&failed->native, failed->lines, COUNT_OF(failed->lines), NULL, 0, failed->lines[0].line};
    for (HeldSite *site = waiting->held->sites; site < waiting->held->sites + waiting->held->count; site++)
        places[count++] = (Place){&site->native, site->lines,          COUNT_OF(site->lines),
                                  site->library, sizeof site->library, site->lines[0].line || site->is_of_package};
    return count;
}

static void name_place(const Place *place, const Stack *stack) {
    Native *native = place->native;
    const NativeFrame *first = stack->frames.count > 0 ? stack->frames.items[0] : NULL;
    native->frames = &stack->frames;
    native->stack[strcspn(native->stack, "\t")] = '\0';
    if (place->library && !place->is_of_python)
        text_copy_utf8(place->library, place->library_size, first ? first->library : basename(native->stack));
    native->stack[0] = '\0';
    if (!first || place->is_of_python)
        return;
    text_copy_utf8(native->function, sizeof native->function, first->function);
    size_t count = 0;
    FOR_EACH_ITEM (NativeFrame, frame, &stack->frames) {
        if (!frame->file || count == place->line_count)
            continue;
        text_copy_utf8(place->lines[count].file, sizeof place->lines[count].file, frame->file);
        place->lines[count++].line = frame->line;
    }
}

/* False, with nothing done, if it is worth waiting longer. */
static bool pass_on(Job *job, const Waiting *waiting, bool may_wait) {
    Place places[MAX_PLACES];
    const Stack *stacks[MAX_PLACES] = {NULL};
    size_t count = list_places(waiting, places);
    bool is_awaited = false;
    for (size_t i = 0; i < count; i++) {
        stacks[i] = places[i].native->stack[0] ? use_stack(job, places[i].native) : NULL;
        is_awaited |=
            stacks[i] && !stacks[i]->is_known && clock_now_s() - stacks[i]->asked_s < PATIENCE_S * clock_speed;
    }
    if (is_awaited && may_wait)
        return false;
    for (size_t i = 0; i < count; i++)
        if (stacks[i])
            name_place(&places[i], stacks[i]);
    if (waiting->growth) {
        table_regroup(waiting->growth);
        inquiry_take_growth(job, waiting->growth);
    } else {
        held_regroup(waiting->held);
        incidents_take_shortages(job, waiting->held);
        top_take_held(job, waiting->number, waiting->held);
    }
    return true;
}

double symbols_update(Job *job) {
    List *waiting = &job->live->symbols->waiting;
    while (waiting->count > 0 &&
           pass_on(job, waiting->items[0], job->record->is_native && waiting->count < MAX_WAITING))
        destroy_waiting(list_remove(waiting, 0));
    return waiting->count > 0 ? POLL_S : INFINITY;
}

static void add_waiting(Job *job, Waiting waiting) {
    list_append(&job->live->symbols->waiting, memcpy(must(malloc(sizeof waiting)), &waiting, sizeof waiting));
    double poll_s = symbols_update(job);
    job_look_at(job, fmin(job->live->due_s, clock_now_s() + poll_s));
}

void symbols_take_growth(Job *job, const TableGrowth *growth) {
    add_waiting(job, (Waiting){.growth = memcpy(must(malloc(sizeof *growth)), growth, sizeof *growth)});
}

void symbols_take_held(Job *job, int64_t number, const Held *held) {
    size_t size = offsetof(Held, sites) + held->count * sizeof(HeldSite);
    add_waiting(job, (Waiting){.held = memcpy(must(malloc(sizeof *held)), held, size), .number = number});
}

json_t *symbols_list_unknown(const Job *job) {
    json_t *texts = json_array();
    for (size_t i = job->live ? job->live->symbols->stacks.count : 0; i-- > 0 && json_array_size(texts) < MAX_LISTED;) {
        const Stack *stack = job->live->symbols->stacks.items[i];
        if (!stack->is_known)
            json_array_append_new(texts, json_string(stack->text));
    }
    return texts;
}

static void set_bounded(char **field, const char *given, size_t size) {
    char text[MAX_FILE];
    text_copy_utf8(text, size, given);
    field_set_text(field, text);
}

static void add_frame(Stack *stack, const json_t *given) {
    double line = json_get_number(given, "line");
    if (!*json_get_text(given, "function"))
        return;
    NativeFrame *frame = fields_create(&native_frame_schema);
    set_bounded(&frame->function, json_get_text(given, "function"), sizeof((Native){0}).function);
    set_bounded(&frame->library, json_get_text(given, "library"), sizeof((HeldSite){0}).library);
    if (line >= 1 && line <= INT32_MAX && *json_get_text(given, "file")) {
        set_bounded(&frame->file, json_get_text(given, "file"), MAX_FILE);
        frame->line = (int)line;
    }
    list_append(&stack->frames, frame);
}

void symbols_take_names(Job *job, json_t *names) {
    const char *text;
    json_t *frames;
    json_object_foreach (names, text, frames) {
        Stack *stack = find_stack(job->live->symbols, text);
        if (!stack || stack->is_known)
            continue;
        stack->is_known = true;
        for (size_t i = 0; i < json_array_size(frames) && i < NATIVE_MAX_FRAMES; i++)
            add_frame(stack, json_array_get(frames, i));
    }
    symbols_update(job);
}
