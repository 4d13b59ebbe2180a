/* libFuzzer's way into each parser that we wrote. LEAKBRAKE_FUZZ names one, as seeds/ does. */
#include <assert.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/replay/reader.h"
#include "config/configuration.h"
#include "control.h"
#include "diagnose/message.h"
#include "gpu/drm.h"
#include "proc/footprint.h"
#include "proc/roots.h"
#include "proc/scan.h"
#include "record/naming.h"
#include "record/options.h"
#include "record/receiver.h"
#include "series/gate.h"
#include "table.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *const files[] = {"7/stat", "7/status", "7/smaps", "7/cgroup", "7/limits", "leakbrake.conf"};
static char root[] = "/tmp/leakbrake-fuzz-XXXXXX";

static void remove_root(void) {
    for (size_t i = 0; i < COUNT_OF(files); i++)
        unlink(path_format("%s/%s", root, files[i]).text);
    rmdir(path_format("%s/7", root).text);
    rmdir(root);
}

static Path put_file(const char *name, const char *text, size_t size) {
    if (proc_root != root) {
        proc_root = dev_root = must(mkdtemp(root));
        mkdir(path_format("%s/7", root).text, 0700);
        atexit(remove_root);
    }
    Path path = path_format("%s/%s", root, name);
    AUTO_CLOSE int fd = open(path.text, O_WRONLY | O_CREAT, 0600);
    if (write(fd, text, size) < 0 || ftruncate(fd, (off_t)size) < 0)
        abort();
    return path;
}

/* The files of one process, with a form feed between them. */
static void fuzz_procfs(char *text, UNUSED size_t size) {
    for (size_t i = 0; i + 1 < COUNT_OF(files); i++) {
        const char *part = strsep(&text, "\f") ?: "";
        put_file(files[i], part, strlen(part));
    }
    Process process;
    if (process_open(7, &process) < 0)
        return;
    CgroupPath cgroup;
    for (bool more = cgroup_of_process(process.directory, &cgroup) >= 0; more;)
        more = cgroup_to_parent(&cgroup);
    assert(process_limit(&process, "Max open files") > 0);
    json_decref(must(json_text(process.stat.name)));
    Tree tree;
    tree_init(&tree, process, PROCESS_NONE);
    MachineCounters machine = {0, NAN};
    Scan *scan = scan_create(&tree, &machine);
    scan_run(scan);
    scan_apply(scan, &tree);
    Footprint footprint = footprint_estimate(&tree, NULL, &machine);
    assert(footprint.at_least >= 0 && footprint.at_least <= footprint.bytes && footprint.bytes <= footprint.at_most);
    scan_destroy(scan);
    tree_finish(&tree);
}

static void fuzz_fdinfo(char *text, UNUSED size_t size) {
    DrmClient client;
    if (drm_parse_fdinfo(text, &client))
        assert(!(client.device_bytes < 0) && !(client.system_bytes < 0));
}

static void fuzz_values(char *text, UNUSED size_t size) {
    Error error;
    Size amount;
    double seconds;
    int signal;
    if (size_parse(text, &amount, &error) >= 0)
        assert(amount.bytes + amount.share > 0 && size_phrase(amount.bytes).text[0] &&
               size_suggest_limit(amount.bytes).text[0]);
    if (duration_parse(text, &seconds, &error) >= 0)
        assert(seconds >= 0 && duration_phrase(seconds).text[0]);
    if (moment_parse(text, 1.8e9, &seconds, &error) >= 0)
        assert(isfinite(seconds));
    if (signal_parse(text, &signal, &error) >= 0)
        assert(signal > 0 && signal <= 64 && signal_phrase(signal).text[0]);
    gate_parse_growth(text, &(Gate){0}, &error);
    gate_parse_warmup(text, &(Gate){0}, &error);
    json_auto_t *receivers = json_array();
    receiver_add(receivers, "webhook", text, &error);
    receiver_add(receivers, "command", text, &error);
    for (size_t i = 0; i < json_array_size(receivers); i++)
        assert(receiver_label(json_array_get(receivers, i)).text[0]);
    Text printable = text_printable(text);
    assert(!strpbrk(printable.text, "\n\r\033"));
    json_decref(must(json_string(printable.text)));
}

static void fuzz_configuration(char *text, size_t size) {
    CLEANUP(config_destroy) Config *config = NULL;
    Error error;
    Path path = put_file("leakbrake.conf", text, size);
    if (config_load(path.text, true, &config, &error) < 0) {
        assert(strstr(error.text, path.text));
        return;
    }
    json_auto_t *gids = json_pack("[i]", 0), *terms = config_terms(config, 0, gids);
    job_options_under_terms(NULL, terms, &(JobOptions){0}, &(Text){""});
}

static void fuzz_trace(char *text, size_t size) {
    AUTO_FCLOSE FILE *file = size ? fmemopen(text, size, "r") : NULL;
    CLEANUP(reader_destroy) Reader *reader = file ? reader_create(file, &(ReaderOptions){0}) : NULL;
    CLEANUP(monitor_destroy) Monitor *monitor = monitor_create();
    CLEANUP(series_finish) Series series = {0};
    Error error;
    double t = -INFINITY;
    monitor->resources->limit = GIB;
    for (Row row; reader && reader_next(reader, &row, &error) > 0;) {
        Reading reading = row_to_reading(&row);
        reading.t = t = fmax(reading.t, t);
        reader_place_gpus(reader, monitor);
        row_feed(&row, &reading, monitor);
        series_add(&series, &row);
    }
    free(series_to_csv(&series, monitor, (SeriesWindow){0, 100, 4}));
    gate_judge_growth(&(Gate){.fails_on_leak = true, .warmup = NAN}, &series, monitor);
    CLEANUP(series_finish) Series stored = {0};
    series_from_csv(&stored, monitor, text);
}

static void fuzz_probe(char *text, size_t size) {
    ProbeMessage message;
    if (!probe_message_parse(text, size, &message))
        return;
    CLEANUP(cause_destroy) Cause *cause = cause_copy(message.answer.cause);
    assert(!cause || (cause->locations.count <= 3 && cause_has_same_locations(cause, message.answer.cause)));
    probe_message_finish(&message);
}

static void fuzz_request(char *text, size_t size) {
    json_auto_t *body = json_loadb(text, size, 0, NULL),
                *command = naming_bound_command(json_object_get(body, "command"));
    json_decref(must(naming_default_name(command, "job")));
    json_object_del(body, "command");
    JobOptions options;
    Error error;
    if (job_options_parse(body, &options, &error) >= 0)
        assert(options.policy.grace_s >= 0 && limit_resolve(options.limit, GIB) > 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const names[] = {"procfs",  "fdinfo",  "values",  "configuration", "trace", "probe",
                                        "request", "control", "restore", "datagram",      "table"};
    static void (*const parsers[])(char *, size_t) = {fuzz_procfs,  fuzz_fdinfo,   fuzz_values,  fuzz_configuration,
                                                      fuzz_trace,   fuzz_probe,    fuzz_request, fuzz_control,
                                                      fuzz_restore, fuzz_datagram, fuzz_table};
    int chosen = text_find(getenv("LEAKBRAKE_FUZZ") ?: "", names, COUNT_OF(names));
    assert(chosen >= 0);
    AUTO_FREE char *text = must(calloc(size + 1, 1));
    memcpy(text, data, size);
    parsers[chosen](text, size);
    return 0;
}
