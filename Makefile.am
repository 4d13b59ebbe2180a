AM_CPPFLAGS = -D_GNU_SOURCE -DPROBE_DIRECTORY='"$(probedir)"' -DCONFIG_DIRECTORY='"$(configdir)"' -I$(srcdir)/src \
	$(SYSTEMD_CFLAGS) $(PROC2_CFLAGS) $(MICROHTTPD_CFLAGS) $(INIH_CFLAGS) \
	$(JANSSON_CFLAGS) $(CURL_CFLAGS) $(SQLITE_CFLAGS) $(CMOCKA_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wno-format-truncation \
	-Wstrict-prototypes -Wmissing-prototypes -Wvla -fstack-protector-strong $(EXTRA_CFLAGS)
COMMON_LIBS = libleakbrake.a $(SYSTEMD_LIBS) $(PROC2_LIBS) $(JANSSON_LIBS) $(INIH_LIBS) -lm

bin_PROGRAMS = leakbrake leakbraked
noinst_LIBRARIES = libleakbrake.a
ARFLAGS = cr

libleakbrake_a_SOURCES = \
	src/base/clock.h \
	src/base/assets.h \
	src/base/error.c src/base/error.h \
	src/base/file.c src/base/file.h \
	src/base/json.c src/base/json.h \
	src/base/libraries.c src/base/libraries.h \
	src/base/lines.c src/base/lines.h \
	src/base/log.c src/base/log.h \
	src/base/macros.h \
	src/base/names.h \
	src/base/paths.c src/base/paths.h \
	src/base/spawn.c src/base/spawn.h \
	src/base/supply.h \
	src/base/text.c src/base/text.h \
	src/base/units.c src/base/units.h \
	src/sample/census.c src/sample/census.h \
	src/sample/births.c src/sample/births.h \
	src/sample/cgroup.c src/sample/cgroup.h \
	src/sample/drm.c src/sample/drm.h \
	src/sample/features.c src/sample/features.h \
	src/sample/footprint.c src/sample/footprint.h \
	src/sample/machine.c src/sample/machine.h \
	src/sample/nvml.c src/sample/nvml.h \
	src/sample/nvml_abi.h \
	src/sample/process.c src/sample/process.h \
	src/sample/roots.c src/sample/roots.h \
	src/sample/scan.c src/sample/scan.h \
	src/sample/share.c src/sample/share.h \
	src/sample/shm_files.c src/sample/shm_files.h \
	src/sample/smaps.c src/sample/smaps.h \
	src/sample/survey.c src/sample/survey.h \
	src/sample/tree.c src/sample/tree.h \
	src/sample/xe.c src/sample/xe.h \
	src/detect/detector.c src/detect/detector.h \
	src/detect/evidence.c src/detect/evidence.h \
	src/detect/forecast.c src/detect/forecast.h \
	src/detect/history.c src/detect/history.h \
	src/detect/monitor.c src/detect/monitor.h \
	src/detect/pace.c src/detect/pace.h \
	src/detect/ranks.c src/detect/ranks.h \
	src/detect/stats.c src/detect/stats.h \
	src/detect/trend.c src/detect/trend.h \
	src/policy/culprit.c src/policy/culprit.h \
	src/policy/ladder.c src/policy/ladder.h \
	src/policy/leak_check.c src/policy/leak_check.h \
	src/act/brake.c src/act/brake.h \
	src/act/lease.c src/act/lease.h \
	src/act/scope.c src/act/scope.h \
	src/act/signals.c src/act/signals.h \
	src/act/terminate.c src/act/terminate.h \
	src/act/thawer.c \
	src/trace/cells.c src/trace/cells.h \
	src/trace/gate.c src/trace/gate.h \
	src/trace/reader.c src/trace/reader.h \
	src/trace/row.c src/trace/row.h \
	src/trace/series.c src/trace/series.h \
	src/trace/stretch.c src/trace/stretch.h \
	src/trace/tape.c src/trace/tape.h \
	src/job/alerts.c src/job/alerts.h \
	src/job/account.c src/job/account.h \
	src/job/cause.c src/job/cause.h \
	src/job/job.c src/job/job.h \
	src/job/naming.c src/job/naming.h \
	src/job/options.c src/job/options.h \
	src/job/pool.c src/job/pool.h \
	src/job/registry.c src/job/registry.h \
	src/job/room.c src/job/room.h \
	src/notify/notice.c src/notify/notice.h \
	src/notify/outbox.c src/notify/outbox.h \
	src/notify/receiver.c src/notify/receiver.h \
	src/config/configuration.c src/config/configuration.h \
	src/config/entries.c src/config/entries.h

# The pages are a folder's worth of files, so the table is made anew each time and kept only if it differs.
nodist_libleakbrake_a_SOURCES = assets.c
assets.c: FORCE
	@$(srcdir)/scripts/embed-assets $(srcdir)/web '$(DYGRAPHS)' >$@.$$$$ && \
		if cmp -s $@.$$$$ $@; then rm $@.$$$$; else mv $@.$$$$ $@; fi
FORCE:

leakbraked_LDADD = $(COMMON_LIBS) $(MICROHTTPD_LIBS) $(SQLITE_LIBS)
leakbraked_SOURCES = \
	src/store/store.c src/store/store.h \
	src/store/unsaved.c src/store/unsaved.h \
	src/notify/journal.c src/notify/journal.h \
	src/api/access.c src/api/access.h \
	src/api/listen.c src/api/listen.h \
	src/api/machine.c src/api/machine.h \
	src/api/metrics.c src/api/metrics.h \
	src/api/overview.c src/api/overview.h \
	src/api/pages.c src/api/pages.h \
	src/api/request.h \
	src/api/routes.c src/api/routes.h \
	src/api/server.c src/api/server.h \
	src/api/stream.c src/api/stream.h \
	src/api/views.c src/api/views.h \
	src/api/wire.c src/api/wire.h \
	src/daemon/admit.c src/daemon/admit.h \
	src/daemon/adoption.c src/daemon/adoption.h \
	src/daemon/archive.c src/daemon/archive.h \
	src/daemon/background.c src/daemon/background.h \
	src/daemon/control.c src/daemon/control.h \
	src/daemon/enforce.c src/daemon/enforce.h \
	src/daemon/explain.c src/daemon/explain.h \
	src/daemon/gpus.c src/daemon/gpus.h \
	src/daemon/guard.c src/daemon/guard.h \
	src/daemon/holdings.c src/daemon/holdings.h \
	src/daemon/identify.c src/daemon/identify.h \
	src/daemon/inquiry.c src/daemon/inquiry.h \
	src/daemon/main.c \
	src/daemon/measure.c src/daemon/measure.h \
	src/daemon/news.c src/daemon/news.h \
	src/daemon/outsiders.c src/daemon/outsiders.h \
	src/daemon/phases.c src/daemon/phases.h \
	src/daemon/probes.c src/daemon/probes.h \
	src/daemon/reload.c src/daemon/reload.h \
	src/daemon/reserve.c src/daemon/reserve.h \
	src/daemon/restore.c src/daemon/restore.h \
	src/daemon/scans.c src/daemon/scans.h \
	src/daemon/settings.c src/daemon/settings.h \
	src/daemon/sockets.c src/daemon/sockets.h \
	src/daemon/steps.c src/daemon/steps.h \
	src/daemon/surveyor.c src/daemon/surveyor.h \
	src/daemon/target.c src/daemon/target.h \
	src/daemon/users.c src/daemon/users.h

leakbrake_LDADD = $(COMMON_LIBS) $(CURL_LIBS)
leakbrake_SOURCES = \
	src/cli/alerts.c \
	src/cli/arguments.c src/cli/arguments.h \
	src/cli/attempt.c src/cli/attempt.h \
	src/cli/cause.c src/cli/cause.h \
	src/cli/chart.c src/cli/chart.h \
	src/cli/client.c src/cli/client.h \
	src/cli/commands.h \
	src/cli/control.c \
	src/cli/dashboard.c \
	src/cli/doctor.c \
	src/cli/env.c \
	src/cli/export.c \
	src/cli/follow.c src/cli/follow.h \
	src/cli/launch.c src/cli/launch.h \
	src/cli/list.c \
	src/cli/locate.c src/cli/locate.h \
	src/cli/main.c \
	src/cli/output.c src/cli/output.h \
	src/cli/probe.c src/cli/probe.h \
	src/cli/relay.c src/cli/relay.h \
	src/cli/replay.c \
	src/cli/report.c src/cli/report.h \
	src/cli/run.c \
	src/cli/show.c \
	src/cli/step.c \
	src/cli/summary.c src/cli/summary.h \
	src/cli/surroundings.c src/cli/surroundings.h \
	src/cli/verdict.c src/cli/verdict.h \
	src/cli/watch.c \
	src/cli/why.c \
	src/notify/courier.c src/notify/courier.h

probedir = $(pkgdatadir)/probe
probepackagedir = $(probedir)/leakbrake_probe
dist_probe_DATA = src/probe/sitecustomize.py
dist_probepackage_DATA = \
	src/probe/leakbrake_probe/__init__.py \
	src/probe/leakbrake_probe/cause.py \
	src/probe/leakbrake_probe/chains.py \
	src/probe/leakbrake_probe/containers.py \
	src/probe/leakbrake_probe/counters.py \
	src/probe/leakbrake_probe/heap.py \
	src/probe/leakbrake_probe/inquiry.py \
	src/probe/leakbrake_probe/jax.py \
	src/probe/leakbrake_probe/others.py \
	src/probe/leakbrake_probe/peak.py \
	src/probe/leakbrake_probe/process.py \
	src/probe/leakbrake_probe/pytorch.py \
	src/probe/leakbrake_probe/source.py \
	src/probe/leakbrake_probe/stacks.py \
	src/probe/leakbrake_probe/steps.py \
	src/probe/leakbrake_probe/tensors.py \
	src/probe/leakbrake_probe/tf_data.py \
	src/probe/leakbrake_probe/tf_graphs.py

moduledir = $(pkgdatadir)/python/leakbrake
dist_module_DATA = \
	src/python/leakbrake/__init__.py \
	src/python/leakbrake/_job.py \
	src/python/leakbrake/_link.py \
	src/python/leakbrake/_notebook.py \
	src/python/leakbrake/_panel.py \
	src/python/leakbrake/py.typed

slurmdir = $(pkgdatadir)/slurm
dist_slurm_SCRIPTS = etc/slurm/example.sbatch etc/slurm/task-epilog etc/slurm/task-prolog
prometheusdir = $(pkgdatadir)/prometheus
dist_prometheus_DATA = etc/prometheus/alertmanager.yml etc/prometheus/prometheus.yml etc/prometheus/rules.yml \
	etc/prometheus/rules_test.yml
grafanadir = $(pkgdatadir)/grafana
dist_grafana_DATA = etc/grafana/fleet.json

# So that the programs find the probe before they are installed.
EXTRA_leakbrake_DEPENDENCIES = probe
CLEANFILES = $(EXTRA_PROGRAMS) assets.c probe
probe:
	$(AM_V_GEN)ln -sfn $(abs_srcdir)/src/probe $@

configdir = $(sysconfdir)/leakbrake
# These have a directory compiled in, which another run of configure may change.
src/cli/probe.$(OBJEXT) src/config/configuration.$(OBJEXT) src/daemon/settings.$(OBJEXT): Makefile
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
tests_simulate_simulate_SOURCES = tests/simulate/simulate.c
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
tests_unit_units_LDADD = $(COMMON_LIBS) $(CMOCKA_LIBS)
tests_unit_units_LDFLAGS = -Wl,--wrap=ioctl
tests_unit_units_SOURCES = \
	tests/unit/base.c \
	tests/unit/detect.c \
	tests/unit/drm.c \
	tests/unit/fixture.c \
	tests/unit/main.c \
	tests/unit/policy.c \
	tests/unit/sample.c \
	tests/unit/trace.c \
	tests/unit/units.h
endif

# Each suite takes more options for pytest in TESTFLAGS, as in: make check-vm TESTFLAGS='-k scope'
WITH_BUILD = LEAKBRAKE_BUILD='$(abs_builddir)' PYTHONDONTWRITEBYTECODE=1
PYTEST = $(WITH_BUILD) $(TEST_PYTHON) -m pytest -q -p no:cacheprovider $(TESTFLAGS)
# Most tests wait on real jobs, so more run side by side than there are cores.
TEST_JOBS = 5
PARALLEL_PYTEST = $(PYTEST) -n $(TEST_JOBS) --dist loadgroup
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

HARMLESS = $(srcdir)/tests/harmless/measuring
check-harmless: $(bin_PROGRAMS)
	$(TEST_PYTHON) $(srcdir)/tests/harmless/run $(abs_builddir)/leakbrake \
		"$$($(srcdir)/tests/frameworks/environments data torch tf)" $(HARMLESS)

check-gvisor: $(bin_PROGRAMS)
	$(PYTEST) $(srcdir)/tests/gvisor

check-compat: $(bin_PROGRAMS) tests/jobs/hog
	$(PYTEST) $(srcdir)/tests/compat

check-simulations: tests/simulate/simulate
	$(srcdir)/tests/simulate/run $< healthy 1000 1
	$(srcdir)/tests/simulate/run $< leaks 60 1

check-frameworks: $(bin_PROGRAMS)
	$(PYTEST) $(srcdir)/tests/frameworks

check-blame: $(bin_PROGRAMS)
	$(TEST_PYTHON) $(srcdir)/tests/corpus/blame $(abs_builddir)/leakbrake \
		"$$($(srcdir)/tests/frameworks/environments torch tf jax)" $(TESTFLAGS)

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
	rm -rf deb releases tests/gpu/v? tests/fuzz/work

FUZZ_SECONDS = 120
fuzz:
	$(srcdir)/tests/fuzz/run tests/fuzz $(FUZZ_SECONDS) $(AM_CPPFLAGS) -I.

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

check-install: $(bin_PROGRAMS) tests/jobs/hog dist
	$(PYTEST) $(srcdir)/tests/install

check-browser: $(bin_PROGRAMS) tests/jobs/hog
	$(WITH_BUILD) $(srcdir)/tests/browser/run test $(TESTFLAGS)

check-vm: $(bin_PROGRAMS) tests/jobs/hog deb
	$(GUEST_PYTEST) tests/vm

# BENCH picks some of the functions that tests/bench/bench.py lists.
bench: $(bin_PROGRAMS) tests/jobs/hog $(EXTRA_PROGRAMS)
	$(WITH_BUILD) PYTHON_WITH_TORCH=$(PYTHON_WITH_TORCH) $(TEST_PYTHON) $(srcdir)/tests/bench/bench.py $(BENCH)

.PHONY: FORCE check-trees check-harmless check-gvisor check-compat deb fuzz soak check-cluster check-fallbacks check-browser check-install check-blame check-simulations check-frameworks check-gpu check-gpu-jobs check-nvml check-vm bench

dist_doc_DATA = README.md LICENSE
manualdir = $(docdir)/docs
dist_manual_DATA = docs/alerts.md docs/api.md docs/architecture.md docs/causes.md docs/commands.md docs/detection.md \
	docs/ci.md docs/clusters.md docs/dashboard.md docs/performance.md docs/python.md \
	docs/gpu.md docs/openapi.yaml docs/operations.md docs/policy.md docs/security.md docs/testing.md
imagesdir = $(manualdir)/images
dist_images_DATA = docs/images/leak.png
recipesdir = $(manualdir)/recipes
dist_recipes_DATA = docs/recipes/with_keras.py docs/recipes/with_lightning.py docs/recipes/with_pytorch.py
EXTRA_DIST = bootstrap scripts pyproject.toml demo web systemd/leakbrake.service.in systemd/user/leakbrake.service.in \
	debian/changelog debian/control debian/copyright debian/leakbrake.links debian/leakbrake.postrm debian/leakbrake.prerm debian/rules \
	debian/source tests/conftest.py tests/harness.py tests/soak.py tests/fuzz tests/bench tests/cluster tests/compat tests/corpus tests/frameworks tests/gpu tests/gvisor tests/hardware tests/harmless tests/install \
	tests/browser package.json package-lock.json eslint.config.js tsconfig.json tests/integration tests/simulate/run tests/vm

dist-hook:
	find $(distdir) -name __pycache__ -prune -exec rm -rf {} +

include packaging/rules.am
