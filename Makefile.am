AM_CPPFLAGS = -D_GNU_SOURCE -DPROBE_DIRECTORY='"$(probedir)"' -DCONFIG_DIRECTORY='"$(configdir)"' \
	-DRECORDER_DIRECTORY='"$(pkglibexecdir)"' -I$(srcdir)/src \
	$(SYSTEMD_CFLAGS) $(PROC2_CFLAGS) $(MICROHTTPD_CFLAGS) $(INIH_CFLAGS) \
	$(JANSSON_CFLAGS) $(CURL_CFLAGS) $(SQLITE_CFLAGS) $(DW_CFLAGS) $(CMOCKA_CFLAGS)
WARNINGS = -Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wno-format-truncation -Wstrict-prototypes \
	-Wmissing-prototypes -Wvla
AM_CFLAGS = -std=gnu11 -pthread $(WARNINGS) $(WERROR) -fstack-protector-strong $(EXTRA_CFLAGS)
COMMON_LIBS = libleakbrake.a $(SYSTEMD_LIBS) $(PROC2_LIBS) $(JANSSON_LIBS) $(INIH_LIBS) -lm

bin_PROGRAMS = leakbrake leakbraked
noinst_LIBRARIES = libleakbrake.a libdaemon.a
ARFLAGS = cr

libleakbrake_a_SOURCES = \
	src/act/brake.c src/act/brake.h \
	src/act/lease.c src/act/lease.h \
	src/act/scope.c src/act/scope.h \
	src/act/signals.c src/act/signals.h \
	src/act/terminate.c src/act/terminate.h \
	src/act/thawer.c \
	src/base/assets.h \
	src/base/attach_files.h \
	src/base/background.c src/base/background.h \
	src/base/channel.c src/base/channel.h \
	src/base/clock.h \
	src/base/confine.c src/base/confine.h \
	src/base/error.c src/base/error.h \
	src/base/file.c src/base/file.h \
	src/base/helper.c src/base/helper.h \
	src/base/http_messages.h \
	src/base/index.h \
	src/base/json.c src/base/json.h \
	src/base/lines.c src/base/lines.h \
	src/base/list.c src/base/list.h \
	src/base/log.c src/base/log.h \
	src/base/macros.h \
	src/base/names.h \
	src/base/paths.c src/base/paths.h \
	src/base/rights.h \
	src/base/report_page.c src/base/report_page.h \
	src/base/spawn.c src/base/spawn.h \
	src/base/supply.h \
	src/base/table_layout.h \
	src/base/termination_message.h \
	src/base/text.c src/base/text.h \
	src/base/timer.c src/base/timer.h \
	src/base/units.c src/base/units.h \
	src/config/configuration.c src/config/configuration.h \
	src/config/entries.c src/config/entries.h \
	src/detect/clock.c src/detect/clock.h \
	src/detect/detector.c src/detect/detector.h \
	src/detect/drift.c src/detect/drift.h \
	src/detect/forecast.c src/detect/forecast.h \
	src/detect/history.c src/detect/history.h \
	src/detect/monitor.c src/detect/monitor.h \
	src/detect/pace.c src/detect/pace.h \
	src/detect/ranks.c src/detect/ranks.h \
	src/detect/stats.c src/detect/stats.h \
	src/detect/trend.c src/detect/trend.h \
	src/gpu/drm.c src/gpu/drm.h \
	src/gpu/helper.c src/gpu/helper.h \
	src/gpu/nvml.c src/gpu/nvml.h \
	src/gpu/nvml_abi.h \
	src/gpu/survey.c src/gpu/survey.h \
	src/gpu/xe.c src/gpu/xe.h \
	src/notify/journal.c src/notify/journal.h \
	src/notify/notice.c src/notify/notice.h \
	src/notify/outbox.c src/notify/outbox.h \
	src/policy/culprit.c src/policy/culprit.h \
	src/policy/ladder.c src/policy/ladder.h \
	src/policy/leak_check.c src/policy/leak_check.h \
	src/proc/births.c src/proc/births.h \
	src/proc/cgroup.c src/proc/cgroup.h \
	src/proc/features.c src/proc/features.h \
	src/proc/footprint.c src/proc/footprint.h \
	src/proc/machine.c src/proc/machine.h \
	src/proc/process.c src/proc/process.h \
	src/proc/process_list.c src/proc/process_list.h \
	src/proc/roots.c src/proc/roots.h \
	src/proc/scan.c src/proc/scan.h \
	src/proc/share.c src/proc/share.h \
	src/proc/shm_files.c src/proc/shm_files.h \
	src/proc/smaps.c src/proc/smaps.h \
	src/proc/tree.c src/proc/tree.h \
	src/record/alert.c src/record/alert.h \
	src/record/breakdown.c src/record/breakdown.h \
	src/record/cause.c src/record/cause.h \
	src/record/comparison.c src/record/comparison.h \
	src/record/event.c src/record/event.h \
	src/record/evidence.c src/record/evidence.h \
	src/record/fields.c src/record/fields.h \
	src/record/figures.c src/record/figures.h \
	src/record/incident.c src/record/incident.h \
	src/record/naming.c src/record/naming.h \
	src/record/option_table.c src/record/option_table.h \
	src/record/option_values.h \
	src/record/options.c src/record/options.h \
	src/record/outcome.c src/record/outcome.h \
	src/record/post_mortem.c src/record/post_mortem.h \
	src/record/receiver.c src/record/receiver.h \
	src/record/record.c src/record/record.h \
	src/record/run_growth.c src/record/run_growth.h \
	src/record/site_history.c src/record/site_history.h \
	src/record/site_pairs.c src/record/site_pairs.h \
	src/record/sizing.c src/record/sizing.h \
	src/record/source_lines.c src/record/source_lines.h \
	src/series/gate.c src/series/gate.h \
	src/series/packed_rows.c src/series/packed_rows.h \
	src/series/row.c src/series/row.h \
	src/series/series.c src/series/series.h \
	src/series/window_growth.c src/series/window_growth.h

# The pages are a folder's worth of files, so the table is made anew each time and kept only if it differs.
nodist_libleakbrake_a_SOURCES = assets.c
assets.c: FORCE
	@$(srcdir)/scripts/embed-assets $(srcdir)/web '$(DYGRAPHS)' >$@.$$$$ && \
		if cmp -s $@.$$$$ $@; then rm $@.$$$$; else mv $@.$$$$ $@; fi
FORCE:

# A library, so that the unit tests reach it.
libdaemon_a_SOURCES = \
	src/control/access.c src/control/access.h \
	src/control/admit.c src/control/admit.h \
	src/control/adoption.c src/control/adoption.h \
	src/control/archive.c src/control/archive.h \
	src/control/call.c src/control/call.h \
	src/control/changes.c src/control/changes.h \
	src/control/commands.c src/control/commands.h \
	src/control/document.c src/control/document.h \
	src/control/exchange.c src/control/exchange.h \
	src/control/fetch.c src/control/fetch.h \
	src/control/history.c src/control/history.h \
	src/control/job_routes.c src/control/job_routes.h \
	src/control/listen.c src/control/listen.h \
	src/control/machine.c src/control/machine.h \
	src/control/metrics.c src/control/metrics.h \
	src/control/overview.c src/control/overview.h \
	src/control/pages.c src/control/pages.h \
	src/control/planning.c src/control/planning.h \
	src/control/publish.c src/control/publish.h \
	src/control/request.c src/control/request.h \
	src/control/restore.c src/control/restore.h \
	src/control/routes.c src/control/routes.h \
	src/control/server.c src/control/server.h \
	src/control/stream.c src/control/stream.h \
	src/control/target.c src/control/target.h \
	src/control/terms.c src/control/terms.h \
	src/diagnose/held.c src/diagnose/held.h \
	src/diagnose/link.c src/diagnose/link.h \
	src/diagnose/message.c src/diagnose/message.h \
	src/diagnose/reader.c src/diagnose/reader.h \
	src/diagnose/step_count.c src/diagnose/step_count.h \
	src/diagnose/table.c src/diagnose/table.h \
	src/diagnose/table_values.c src/diagnose/table_values.h \
	src/guard/account.c src/guard/account.h \
	src/guard/alerts.c src/guard/alerts.h \
	src/guard/discovery.c src/guard/discovery.h \
	src/guard/ending.c src/guard/ending.h \
	src/guard/enforce.c src/guard/enforce.h \
	src/guard/estimate.c src/guard/estimate.h \
	src/guard/explain.c src/guard/explain.h \
	src/guard/figures.c src/guard/figures.h \
	src/guard/gpu_usage.c src/guard/gpu_usage.h \
	src/guard/gpu_verdict.c src/guard/gpu_verdict.h \
	src/guard/gpus.c src/guard/gpus.h \
	src/guard/growers.c src/guard/growers.h \
	src/guard/guard.h \
	src/guard/holders.c src/guard/holders.h \
	src/guard/identify.c src/guard/identify.h \
	src/guard/incidents.c src/guard/incidents.h \
	src/guard/inquiry.c src/guard/inquiry.h \
	src/guard/job.c src/guard/job.h \
	src/guard/kernel_kills.c src/guard/kernel_kills.h \
	src/guard/live.c src/guard/live.h \
	src/guard/look.c src/guard/look.h \
	src/guard/measure.c src/guard/measure.h \
	src/guard/measured.c src/guard/measured.h \
	src/guard/phases.c src/guard/phases.h \
	src/guard/piles.c src/guard/piles.h \
	src/guard/pool.c src/guard/pool.h \
	src/guard/probes.c src/guard/probes.h \
	src/guard/registry.c src/guard/registry.h \
	src/guard/reserve.c src/guard/reserve.h \
	src/guard/room.c src/guard/room.h \
	src/guard/round.c src/guard/round.h \
	src/guard/scans.c src/guard/scans.h \
	src/guard/steps.c src/guard/steps.h \
	src/guard/suspects.c src/guard/suspects.h \
	src/guard/symbols.c src/guard/symbols.h \
	src/guard/top.c src/guard/top.h \
	src/guard/trim.c src/guard/trim.h \
	src/guard/unregistered.c src/guard/unregistered.h \
	src/guard/usage.c src/guard/usage.h \
	src/guard/users.c src/guard/users.h \
	src/store/database.c src/store/database.h \
	src/store/formats.c src/store/formats.h \
	src/store/home.c src/store/home.h \
	src/store/job_file.c src/store/job_file.h \
	src/store/query.c src/store/query.h \
	src/store/store.c src/store/store.h \
	src/store/totals.c src/store/totals.h \
	src/store/unsaved.c src/store/unsaved.h

leakbraked_LDADD = libdaemon.a $(COMMON_LIBS) $(MICROHTTPD_LIBS) $(SQLITE_LIBS)
leakbraked_SOURCES = \
	src/daemon/loop.c src/daemon/loop.h \
	src/daemon/main.c \
	src/daemon/reload.c src/daemon/reload.h \
	src/daemon/settings.c src/daemon/settings.h \
	src/daemon/sockets.c src/daemon/sockets.h \
	src/http/clients.c src/http/clients.h \
	src/http/main.c src/http/main.h \
	src/http/wire.c src/http/wire.h

leakbrake_LDADD = $(COMMON_LIBS) $(CURL_LIBS) $(DW_LIBS) $(IBERTY_LIBS)
leakbrake_SOURCES = \
	src/cli/arguments.c src/cli/arguments.h \
	src/cli/attach/attach.c src/cli/attach/attach.h \
	src/cli/attach/attacher.c src/cli/attach/attacher.h \
	src/cli/attach/entry.c src/cli/attach/entry.h \
	src/cli/attach/image.c src/cli/attach/image.h \
	src/cli/attach/inject.c src/cli/attach/inject.h \
	src/cli/attach/interpreter.c src/cli/attach/interpreter.h \
	src/cli/attach/remote_exec.c src/cli/attach/remote_exec.h \
	src/cli/attach/staging.c src/cli/attach/staging.h \
	src/cli/attach/stub.S src/cli/attach/stub.h \
	src/cli/breakdown.c src/cli/breakdown.h \
	src/cli/cause.c src/cli/cause.h \
	src/cli/client.c src/cli/client.h \
	src/cli/commands.h \
	src/cli/commands/alerts.c \
	src/cli/commands/compare.c \
	src/cli/commands/control.c \
	src/cli/commands/dashboard.c \
	src/cli/commands/doctor.c \
	src/cli/commands/env.c \
	src/cli/commands/export.c \
	src/cli/commands/list.c \
	src/cli/commands/show.c \
	src/cli/commands/size.c \
	src/cli/commands/step.c \
	src/cli/commands/top.c \
	src/cli/commands/trim.c \
	src/cli/commands/usage.c \
	src/cli/commands/watch.c \
	src/cli/commands/why.c \
	src/cli/deliver.c src/cli/deliver.h \
	src/cli/follow.c src/cli/follow.h \
	src/cli/inspect.c src/cli/inspect.h \
	src/cli/locate.c src/cli/locate.h \
	src/cli/main.c \
	src/cli/native/helper.c src/cli/native/helper.h \
	src/cli/native/programs.c src/cli/native/programs.h \
	src/cli/native/resolve.c src/cli/native/resolve.h \
	src/cli/outcome.c src/cli/outcome.h \
	src/cli/output.c src/cli/output.h \
	src/cli/pprof.c src/cli/pprof.h \
	src/cli/replay/cells.c src/cli/replay/cells.h \
	src/cli/replay/chart.c src/cli/replay/chart.h \
	src/cli/replay/header.c src/cli/replay/header.h \
	src/cli/replay/marks.c src/cli/replay/marks.h \
	src/cli/replay/reader.c src/cli/replay/reader.h \
	src/cli/replay/tool_logs.c src/cli/replay/tool_logs.h \
	src/cli/replay/options.h \
	src/cli/replay/replay.c \
	src/cli/run/attempt.c src/cli/run/attempt.h \
	src/cli/run/launch.c src/cli/run/launch.h \
	src/cli/run/probe.c src/cli/run/probe.h \
	src/cli/run/relay.c src/cli/run/relay.h \
	src/cli/run/report.c src/cli/run/report.h \
	src/cli/run/run.c \
	src/cli/run/summary.c src/cli/run/summary.h \
	src/cli/run/surroundings.c src/cli/run/surroundings.h \
	src/cli/run/termination.c src/cli/run/termination.h \
	src/cli/saved_report.c src/cli/saved_report.h \
	src/cli/selection.c src/cli/selection.h \
	src/cli/source.c src/cli/source.h \
	src/cli/trials.c src/cli/trials.h \
	src/cli/verdict.c src/cli/verdict.h

# They are loaded into jobs, so they need only glibc, and never have sanitizers.
pkglibexec_PROGRAMS = recorder.so preload.so
recorder_so_CFLAGS = $(WARNINGS) $(WERROR) -std=gnu11 -pthread -fPIC -fvisibility=hidden -fno-plt \
	-fasynchronous-unwind-tables
preload_so_CFLAGS = $(recorder_so_CFLAGS)
preload_so_LDFLAGS = -shared -Wl,-z,now
preload_so_SOURCES = src/recorder/shim.c
recorder_so_LDFLAGS = -shared -static-libgcc -Wl,-z,now -Wl,-z,nodelete -Wl,-soname,leakbrake-recorder.so
recorder_so_SOURCES = \
	src/recorder/attach.c src/recorder/attach.h \
	src/recorder/children.c src/recorder/children.h \
	src/recorder/clock.h \
	src/recorder/frames.c src/recorder/frames.h \
	src/recorder/hooks.c src/recorder/hooks.h \
	src/recorder/large_requests.c src/recorder/large_requests.h \
	src/recorder/link.c src/recorder/link.h \
	src/recorder/module.c \
	src/recorder/patch.c src/recorder/patch.h \
	src/recorder/place.c src/recorder/place.h \
	src/recorder/preload.c \
	src/recorder/python.h \
	src/recorder/recording.c src/recorder/recording.h \
	src/recorder/reports.c src/recorder/reports.h \
	src/recorder/stacks.c src/recorder/stacks.h \
	src/recorder/table.c src/recorder/table.h \
	src/recorder/thread.c src/recorder/thread.h \
	src/recorder/unwind.c src/recorder/unwind.h \
	src/recorder/upkeep.c src/recorder/upkeep.h

probedir = $(pkgdatadir)/probe
probepackagedir = $(probedir)/leakbrake_probe
dist_probe_DATA = src/probe/sitecustomize.py
dist_probepackage_DATA = \
	src/probe/leakbrake_probe/__init__.py \
	src/probe/leakbrake_probe/answers.py \
	src/probe/leakbrake_probe/attached.py \
	src/probe/leakbrake_probe/bounds.py \
	src/probe/leakbrake_probe/bundle.py \
	src/probe/leakbrake_probe/cause.py \
	src/probe/leakbrake_probe/chains.py \
	src/probe/leakbrake_probe/collector.py \
	src/probe/leakbrake_probe/containers.py \
	src/probe/leakbrake_probe/counters.py \
	src/probe/leakbrake_probe/effort.py \
	src/probe/leakbrake_probe/errors.py \
	src/probe/leakbrake_probe/files.py \
	src/probe/leakbrake_probe/gpu_history.py \
	src/probe/leakbrake_probe/heap.py \
	src/probe/leakbrake_probe/hints.py \
	src/probe/leakbrake_probe/holders.py \
	src/probe/leakbrake_probe/imports.py \
	src/probe/leakbrake_probe/inquiry.py \
	src/probe/leakbrake_probe/jax.py \
	src/probe/leakbrake_probe/libraries.py \
	src/probe/leakbrake_probe/measured.py \
	src/probe/leakbrake_probe/modules.py \
	src/probe/leakbrake_probe/others.py \
	src/probe/leakbrake_probe/plain.py \
	src/probe/leakbrake_probe/preallocated.py \
	src/probe/leakbrake_probe/process.py \
	src/probe/leakbrake_probe/pytorch.py \
	src/probe/leakbrake_probe/remote_script.py \
	src/probe/leakbrake_probe/roots.py \
	src/probe/leakbrake_probe/source.py \
	src/probe/leakbrake_probe/stacks.py \
	src/probe/leakbrake_probe/steps.py \
	src/probe/leakbrake_probe/tensors.py \
	src/probe/leakbrake_probe/tf_data.py \
	src/probe/leakbrake_probe/tf_graphs.py \
	src/probe/leakbrake_probe/turn.py \
	src/probe/leakbrake_probe/wrappers.py

moduledir = $(pkgdatadir)/python/leakbrake
dist_module_DATA = \
	src/python/leakbrake/__init__.py \
	src/python/leakbrake/_job.py \
	src/python/leakbrake/_link.py \
	src/python/leakbrake/_metrics.py \
	src/python/leakbrake/_notebook.py \
	src/python/leakbrake/_panel.py \
	src/python/leakbrake/_top.py \
	src/python/leakbrake/_trainer.py \
	src/python/leakbrake/huggingface.py \
	src/python/leakbrake/keras.py \
	src/python/leakbrake/lightning.py \
	src/python/leakbrake/py.typed

slurmdir = $(pkgdatadir)/slurm
dist_slurm_SCRIPTS = etc/slurm/example.sbatch etc/slurm/task-epilog etc/slurm/task-prolog
prometheusdir = $(pkgdatadir)/prometheus
dist_prometheus_DATA = etc/prometheus/alertmanager.yml etc/prometheus/prometheus.yml etc/prometheus/rules.yml \
	etc/prometheus/rules_test.yml
grafanadir = $(pkgdatadir)/grafana
dist_grafana_DATA = etc/grafana/fleet.json

# So that the programs find the probe before they are installed. With a dependency on the link itself, each change
# in its folder would link leakbrake again, under the tests that are using it.
EXTRA_leakbrake_DEPENDENCIES = stamp-probe recorder.so preload.so
CLEANFILES = $(EXTRA_PROGRAMS) assets.c probe stamp-probe
stamp-probe:
	$(AM_V_GEN)ln -sfn $(abs_srcdir)/src/probe probe && touch $@

configdir = $(sysconfdir)/leakbrake
# These have a directory compiled in, which another run of configure may change.
src/cli/run/probe.$(OBJEXT) src/config/configuration.$(OBJEXT) src/daemon/settings.$(OBJEXT): Makefile
bashcompletiondir = $(datadir)/bash-completion/completions
dist_bashcompletion_DATA = etc/completions/leakbrake
dist_zshcompletion_DATA = etc/completions/_leakbrake
dist_pkgdata_DATA = etc/leakbrake.conf etc/alert-only.conf
dist_man_MANS = docs/man/leakbrake.1 docs/man/leakbrake.conf.5 docs/man/leakbraked.8
dist_systemdsystemunit_DATA = systemd/leakbrake.socket
systemdsystemunit_DATA = systemd/leakbrake.service
systemduserunit_DATA = systemd/user/leakbrake.service
CLEANFILES += $(systemdsystemunit_DATA) $(systemduserunit_DATA)
$(systemdsystemunit_DATA) $(systemduserunit_DATA): Makefile $(srcdir)/systemd/leakbrake.service.in \
		$(srcdir)/systemd/user/leakbrake.service.in
	$(AM_V_GEN)$(MKDIR_P) $(@D) && sed 's|@bindir[@]|$(bindir)|' $(srcdir)/$@.in >$@

# An administrator's configuration is neither overwritten nor removed.
install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(configdir)/conf.d'
	test -e '$(DESTDIR)$(configdir)/leakbrake.conf' || $(INSTALL_DATA) $(srcdir)/etc/leakbrake.conf '$(DESTDIR)$(configdir)'

uninstall-hook:
	! cmp -s $(srcdir)/etc/leakbrake.conf '$(DESTDIR)$(configdir)/leakbrake.conf' || rm '$(DESTDIR)$(configdir)/leakbrake.conf'
	rm -rf $(DESTDIR)$(probedir)/__pycache__ $(DESTDIR)$(probepackagedir)/__pycache__ $(DESTDIR)$(moduledir)/__pycache__

check_PROGRAMS = tests/simulate/simulate tests/jobs/hog tests/jobs/tree
tests_simulate_simulate_SOURCES = tests/simulate/simulate.c tests/simulate/jobs.c tests/simulate/jobs.h \
	tests/simulate/peers.c tests/simulate/peers.h src/cli/replay/cells.c src/cli/replay/header.c \
	src/cli/replay/marks.c src/cli/replay/reader.c src/cli/replay/tool_logs.c
tests_simulate_simulate_LDADD = $(COMMON_LIBS)
EXTRA_PROGRAMS = tests/bench/crowd tests/bench/aging
tests_bench_aging_SOURCES = tests/bench/aging.c
tests_bench_aging_LDADD = $(COMMON_LIBS)
tests_bench_crowd_SOURCES = tests/bench/crowd.c
tests_jobs_hog_SOURCES = tests/jobs/hog.c
tests_jobs_tree_SOURCES = tests/jobs/tree.c
# Never with sanitizers, whose own memory would spoil their figures.
tests_jobs_hog_CFLAGS = -std=gnu11 -Wall -Wextra
tests_jobs_tree_CFLAGS = $(tests_jobs_hog_CFLAGS)

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/units
tests_unit_units_LDADD = libdaemon.a $(COMMON_LIBS) $(SQLITE_LIBS) $(CMOCKA_LIBS)
tests_unit_units_LDFLAGS = -Wl,--wrap=ioctl,--wrap=spawn_helper
tests_unit_units_SOURCES = \
	src/cli/replay/cells.c \
	src/daemon/loop.c \
	tests/unit/base.c \
	tests/unit/control.c \
	tests/unit/detect.c \
	tests/unit/drm.c \
	tests/unit/figures.c \
	tests/unit/fixture.c tests/unit/fixture.h \
	tests/unit/helper.c \
	tests/unit/main.c \
	tests/unit/mock_daemon.c tests/unit/mock_daemon.h \
	tests/unit/policy.c \
	tests/unit/record.c \
	tests/unit/sample.c \
	tests/unit/trace.c \
	tests/unit/units.h
endif

# Each suite takes more options for pytest in TESTFLAGS, as in: make check-vm TESTFLAGS='-k scope'
WITH_BUILD = LEAKBRAKE_BUILD='$(abs_builddir)' PYTHONDONTWRITEBYTECODE=1
PYTEST = $(WITH_BUILD) $(TEST_PYTHON) -m pytest -q -p no:cacheprovider $(TESTFLAGS)
# Most tests wait on real jobs, so more run side by side than there are cores.
TEST_JOBS = 5
# loadgroup hands them out one at a time, so the long ones spread. Debian 11's xdist is too old for it.
PARALLEL_PYTEST = $(PYTEST) -n $(TEST_JOBS) \
	$$($(TEST_PYTHON) -m pytest --help | grep -q loadgroup && echo --dist loadgroup)
GUEST_PYTEST = $(WITH_BUILD) $(srcdir)/tests/vm/in-guest python3 -m pytest -q -p no:cacheprovider $(TESTFLAGS)
WITH_SLURM = VM_MORE_PACKAGES=slurmctld,slurmd,slurm-client,munge,iproute2
WITH_CGROUP_V1 = VM_KERNEL_OPTIONS=systemd.unified_cgroup_hierarchy=0

check-local: $(bin_PROGRAMS) $(check_PROGRAMS)
	@test -x tests/unit/units || { echo 'cmocka is missing: install libcmocka-dev and configure again' >&2; exit 1; }
	@$(TEST_PYTHON) -c 'import xdist' || { echo 'pytest-xdist is missing: install python3-pytest-xdist' >&2; exit 1; }
	tests/unit/units
	$(PARALLEL_PYTEST) $(srcdir)/tests/integration

TREES = 500
check-trees: $(bin_PROGRAMS) tests/jobs/tree
	LEAKBRAKE_TREES=$(TREES) $(PARALLEL_PYTEST) $(srcdir)/tests/integration/test_trees.py

HARMLESS = $(srcdir)/tests/harmless/measuring $(srcdir)/tests/harmless/probing
check-harmless: $(bin_PROGRAMS)
	$(TEST_PYTHON) $(srcdir)/tests/harmless/run $(abs_builddir)/leakbrake \
		"$$($(srcdir)/tests/frameworks/environments data torch tf)" $(HARMLESS)

check-cpython: $(bin_PROGRAMS)
	$(PYTEST) $(srcdir)/tests/cpython

ATTACHES = 1000
check-attach: $(bin_PROGRAMS)
	LEAKBRAKE_ATTACHES=$(ATTACHES) $(PYTEST) -n 3 $(srcdir)/tests/attach

check-native: $(bin_PROGRAMS)
	$(PARALLEL_PYTEST) $(srcdir)/tests/native

check-gvisor: $(bin_PROGRAMS)
	$(PYTEST) $(srcdir)/tests/gvisor

check-compat: $(bin_PROGRAMS) tests/jobs/hog
	$(PYTEST) $(srcdir)/tests/compat

check-simulations: tests/simulate/simulate
	$(srcdir)/tests/simulate/run $< healthy 1000 1
	$(srcdir)/tests/simulate/run $< leaks 60 1

check-frameworks: $(bin_PROGRAMS)
	$(PYTEST) $(srcdir)/tests/frameworks

BLAME_MODES = run attach
check-blame: $(bin_PROGRAMS)
	for mode in $(BLAME_MODES); do $(TEST_PYTHON) $(srcdir)/tests/corpus/blame $(abs_builddir)/leakbrake \
		"$$($(srcdir)/tests/frameworks/environments torch tf jax data)" --mode $$mode $(TESTFLAGS) || exit; done

check-nvml: $(bin_PROGRAMS) tests/jobs/hog
	$(PYTEST) $(srcdir)/tests/gpu

PYTHON_WITH_TORCH = python3
check-gpu: $(bin_PROGRAMS)
	$(WITH_BUILD) $(PYTHON_WITH_TORCH) $(srcdir)/tests/gpu/on_hardware.py

check-gpu-jobs: $(bin_PROGRAMS)
	$(WITH_BUILD) $(PYTHON_WITH_TORCH) -m pytest -q -p no:cacheprovider $(TESTFLAGS) $(srcdir)/tests/hardware

# The package is built from the tarball, and lands in deb/.
deb: dist
	rm -rf deb && mkdir deb && tar -xf $(distdir).tar.gz -C deb
	cd deb/$(distdir) && MAKEFLAGS= dpkg-buildpackage -b -us -uc >../build.log 2>&1 || { tail -n 30 ../build.log; exit 1; }
	lintian --fail-on error deb/*.changes

clean-local:
	rm -rf deb releases for-kubernetes tests/gpu/v? tests/fuzz/work

# FUZZERS picks some of the folders in tests/fuzz/seeds.
FUZZ_SECONDS = 120
fuzz: assets.c
	FUZZERS='$(FUZZERS)' $(srcdir)/tests/fuzz/run tests/fuzz $(FUZZ_SECONDS) $(AM_CPPFLAGS) -I.

SOAK_MINUTES = 20
soak: $(bin_PROGRAMS) tests/jobs/hog
	$(WITH_BUILD) $(TEST_PYTHON) $(srcdir)/tests/soak.py $(SOAK_MINUTES)

check-fallbacks: $(bin_PROGRAMS) tests/jobs/hog tests/jobs/tree
	for feature in pidfd smaps_rollup children; do \
		LEAKBRAKE_WITHOUT=$$feature $(PARALLEL_PYTEST) $(srcdir)/tests/integration \
		--ignore $(srcdir)/tests/integration/test_replay.py || exit; done
	$(WITH_CGROUP_V1) $(GUEST_PYTEST) tests/vm/cgroup_v1.py

check-cluster: $(bin_PROGRAMS) tests/jobs/hog deb
	$(PYTEST) $(srcdir)/tests/cluster --ignore $(srcdir)/tests/cluster/guest
	$(WITH_SLURM) $(GUEST_PYTEST) tests/cluster/guest
	$(WITH_SLURM) $(WITH_CGROUP_V1) $(GUEST_PYTEST) tests/cluster/guest -k 'not container'

check-manifests:
	$(PYTEST) $(srcdir)/tests/kubernetes/test_manifests.py

check-kubernetes: check-manifests $(bin_PROGRAMS) tests/jobs/hog portable
	$(TEST_PYTHON) $(srcdir)/tests/kubernetes/stage . for-kubernetes
	VM_MORE_PACKAGES=podman,containerd,runc,iproute2 VM_MORE_FILES=for-kubernetes VM_MEM=4096 \
		$(GUEST_PYTEST) -s tests/kubernetes/guest

check-install: $(bin_PROGRAMS) tests/jobs/hog dist
	$(PYTEST) $(srcdir)/tests/install

check-browser: $(bin_PROGRAMS) tests/jobs/hog
	$(WITH_BUILD) $(srcdir)/tests/browser/run test $(TESTFLAGS)

check-vm: $(bin_PROGRAMS) tests/jobs/hog deb
	$(GUEST_PYTEST) tests/vm

# BENCH picks some of the functions that tests/bench/bench.py lists.
bench: $(bin_PROGRAMS) tests/jobs/hog $(EXTRA_PROGRAMS)
	$(WITH_BUILD) PYTHON_WITH_TORCH=$(PYTHON_WITH_TORCH) $(TEST_PYTHON) $(srcdir)/tests/bench/bench.py $(BENCH)

.PHONY: FORCE check-manifests check-kubernetes check-attach check-native check-cpython check-trees check-harmless check-gvisor check-compat deb fuzz soak check-cluster check-fallbacks check-browser check-install check-blame check-simulations check-frameworks check-gpu check-gpu-jobs check-nvml check-vm bench

dist_doc_DATA = README.md LICENSE
manualdir = $(docdir)/docs
dist_manual_DATA = docs/alerts.md docs/api.md docs/architecture.md docs/causes.md docs/commands.md docs/detection.md \
	docs/attach.md docs/native.md docs/ci.md docs/clusters.md docs/dashboard.md docs/measurements.md docs/python.md \
	docs/died.md docs/glossary.md docs/growing.md docs/kubernetes.md docs/long-runs.md docs/options.md docs/planning.md \
	docs/shared-machine.md docs/troubleshooting.md \
	docs/gpu.md docs/outcomes.md docs/openapi.yaml docs/operations.md docs/policy.md docs/security.md docs/testing.md
imagesdir = $(manualdir)/images
dist_images_DATA = docs/images/leak.png
recipesdir = $(manualdir)/recipes
dist_recipes_DATA = docs/recipes/with_huggingface.py docs/recipes/with_keras.py \
	docs/recipes/with_lightning.py docs/recipes/with_pytorch.py
EXTRA_DIST = Containerfile .dockerignore etc/kubernetes tests/kubernetes bootstrap scripts pyproject.toml demo web systemd/leakbrake.service.in systemd/user/leakbrake.service.in \
	debian/changelog debian/control debian/copyright debian/leakbrake.links debian/leakbrake.postrm debian/leakbrake.prerm debian/rules \
	debian/source tests/conftest.py tests/harness.py tests/histories.py tests/soak.py tests/attach tests/native tests/fuzz tests/bench tests/cluster tests/compat tests/corpus tests/cpython tests/frameworks tests/gpu tests/gvisor tests/hardware tests/reports tests/harmless tests/install \
	tests/browser package.json package-lock.json eslint.config.js tsconfig.json tests/integration tests/simulate/run tests/vm

dist-hook:
	find $(distdir) -name __pycache__ -prune -exec rm -rf {} +

include packaging/rules.am
