/* The typed record, to JSON and back. */
#include "record/record.h"

#include <string.h>

#include "base/paths.h"
#include "diagnose/message.h"
#include "units.h"

static void set_cause(Record *record, int line) {
    Path text = path_format("{\"version\": 1, \"cause\": {\"kind\": \"container\", \"summary\": \"s\", "
                            "\"locations\": [{\"file\": \"/secret/train.py\", \"line\": %d, \"lines\": [\"x\"]}]}}",
                            line);
    CLEANUP(probe_message_finish) ProbeMessage message = {0};
    assert_true(probe_message_parse(text.text, strlen(text.text), &message));
    record_set_cause(record, message.answer.cause);
}

static Record *example(void) {
    Record *record = record_create("j-00000001", 4294967294U);
    field_set_text(&record->name, "tr\xc3\xa4in \"\n");
    json_array_append_new(record->command, json_string("--secret"));
    record->was_signalled = true;
    record->ended_by = ENDED_BY_KERNEL;
    record->figures.peak_bytes = 5 * GIB;
    set_cause(record, 57);
    Event *event = record_add_event(record, event_kind_of(ACTION_KILL), "secret");
    event->is_decision = true;
    event->reason = REASON_LIMIT;
    record_add_event(record, EVENT_WARNING, "w");
    record_raise_alert(record, ALERT_LIMIT, "m");
    return record;
}

TEST(the_store_gets_back_what_it_was_given) {
    CLEANUP(record_destroy) Record *record = example();
    json_auto_t *stored = record_to_store(record);
    CLEANUP(record_destroy) Record *again = record_from_store(stored);
    json_auto_t *stored_again = record_to_store(again);
    assert_true(json_equal(stored, stored_again));
    assert_true(again->was_signalled && again->owner_uid == 4294967294U && again->figures.peak_bytes == 5 * GIB);
    assert_string_equal(json_get_text(stored, "ended_by"), "kernel");
    const json_t *events = json_object_get(stored, "events");
    assert_true(json_is_false(json_object_get(json_array_get(events, 0), "dry_run")));
    assert_null(json_object_get(json_array_get(events, 1), "dry_run"));
}

TEST(each_detail_shows_only_its_own) {
    CLEANUP(record_destroy) Record *record = example();
    json_auto_t *summary = record_to_api(record, DETAIL_PUBLIC), *brief = record_to_api(record, DETAIL_BRIEF),
                *full = record_to_api(record, DETAIL_FULL);
    AUTO_FREE char *text = json_dumps(summary, 0);
    assert_null(strstr(text, "secret"));
    assert_true(json_object_get(brief, "command") && !json_object_get(brief, "events"));
    assert_true(json_object_get(full, "events") && !json_object_get(full, "was_signalled"));
}

TEST(earlier_causes_are_kept_with_their_times) {
    CLEANUP(record_destroy) Record *record = example();
    set_cause(record, 57);
    assert_int_equal(record->earlier_causes.count, 0);
    for (int line = 1; line <= 20; line++)
        set_cause(record, line);
    const Cause *before = list_last(&record->earlier_causes);
    assert_int_equal(record->earlier_causes.count, 8);
    assert_int_equal(((Location *)before->locations.items[0])->line, 19);
    assert_true(before->taken_unix_s >= record->started_unix_s - 1);
}

TEST(an_open_alert_outlasts_any_number_of_closed_ones) {
    CLEANUP(record_destroy) Record *record = example();
    const Alert *open = record->alerts.items[0];
    for (int i = 0; i < 300; i++) {
        alert_close(&(Alert *){record_raise_alert(record, ALERT_LEAK, "")}, ALERT_RESOLVED);
        record_add_event(record, EVENT_RESOLVED, "");
    }
    assert_true(record->alerts.count == 50 && record->alerts.items[0] == open);
    assert_true(record->events.count == 200 && ((Event *)list_last(&record->events))->number == 302);
}

int test_record(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_store_gets_back_what_it_was_given),
        cmocka_unit_test(each_detail_shows_only_its_own),
        cmocka_unit_test(earlier_causes_are_kept_with_their_times),
        cmocka_unit_test(an_open_alert_outlasts_any_number_of_closed_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
