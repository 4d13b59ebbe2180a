#include "daemon/reload.h"

#include <signal.h>
#include <string.h>
#include <systemd/sd-daemon.h>

#include "base/background.h"
#include "base/log.h"
#include "control/archive.h"
#include "control/publish.h"
#include "control/terms.h"

static struct Reload {
    Guard *guard;
    const Settings *settings;
    bool is_running, is_wanted;
    Config *config;
    Error error;
} reload;

static bool needs_restart(const Config *before, const Config *now) {
    return strcmp(before->socket.text, now->socket.text) != 0 ||
           strcmp(before->state_dir.text, now->state_dir.text) != 0 ||
           strcmp(before->listen.text, now->listen.text) != 0 || before->dry_run != now->dry_run;
}

void reload_apply(Guard *guard, const Settings *settings, Config *config) {
    if (guard->config && needs_restart(guard->config, config))
        log_line("socket, state_dir, listen and dry_run of [daemon] change only at a restart");
    if (config->unknown_account.text[0])
        log_line("%s, so that is ignored", config->unknown_account.text);
    config_destroy(&guard->config);
    guard->config = config;
    guard->registry.reserve = size_resolve(settings->reserve, GIB) > 0 ? settings->reserve : config->reserve;
    archive_trim_soon();
    /* A user's own receivers are served by their `run` and `watch`. */
    outbox_set_receivers(publish_outbox(), settings->private && !settings->config_required ? NULL : config->receivers);
    FOR_EACH_LIVE_JOB (job, &guard->registry)
        terms_apply(guard, job);
}

static void read_config(UNUSED void *context) {
    config_load(reload.settings->config.text, reload.settings->config_required, &reload.config, &reload.error);
}

static void start(void);

static void take_config(UNUSED void *context) {
    reload.is_running = false;
    reload.guard->config->reload_error = reload.config ? (Error){""} : reload.error;
    if (reload.config) {
        reload_apply(reload.guard, reload.settings, reload.config);
        log_line("the configuration is reloaded");
    } else {
        log_line("the running configuration is kept: %s", reload.error.text);
    }
    reload.config = NULL;
    sd_notifyf(false, "READY=1\nSTATUS=%s", text_printable(reload.guard->config->reload_error.text).text);
    if (reload.is_wanted)
        start();
}

static void start(void) {
    reload.is_wanted = reload.is_running;
    if (!reload.is_running && (reload.is_running = background_run(read_config, take_config, NULL) >= 0))
        sd_notify(false, "RELOADING=1");
}

static int on_hangup(UNUSED sd_event_source *source, UNUSED const struct signalfd_siginfo *info, UNUSED void *context) {
    start();
    return 0;
}

int reload_on_hangup(Guard *guard, const Settings *settings) {
    reload = (struct Reload){.guard = guard, .settings = settings};
    return sd_event_add_signal(guard->loop, NULL, SIGHUP, on_hangup, NULL);
}
