/* AMD's and Intel's GPUs, on made-up trees. */
#include <string.h>
#include <unistd.h>

#include "base/paths.h"
#include "gpu/drm.h"
#include "proc/roots.h"
#include "units.h"

#define AMD "drm-driver:\tamdgpu\ndrm-pdev:\t0000:03:00.0\n"
#define INTEL "drm-pdev:\t0000:00:02.0\ndrm-client-id:\t7\n"

static Survey survey;
static DrmCache cache;

static void put_card(const char *card, const char *driver, const char *address) {
    put(path_format("class/drm/%s/device/uevent", card).text,
        path_format("DRIVER=%s\nPCI_ID=1002:73BF\nPCI_SLOT_NAME=%s\n", driver, address).text);
    put(path_format("class/drm/%s-DP-1/device/uevent", card).text, "DRIVER=amdgpu\n");
    drm_cache_finish(&cache);
}

static void put_amd(const char *vram, const char *gtt) {
    put_card("card1", "amdgpu", "0000:03:00.0");
    put("class/drm/card1/device/mem_info_vram_total", vram);
    put("class/drm/card1/device/mem_info_gtt_total", gtt);
    put("class/drm/card1/device/mem_info_vram_used", "400000000\n");
    put("class/drm/card1/device/mem_info_gtt_used", "100000000\n");
    put("class/drm/card1/device/gpu_busy_percent", "45\n");
}

static void put_descriptor(int pid, int fd, const char *target, const char *info) {
    put(path_format("%d/fd/.keep", pid).text, "");
    put(path_format("%d/fdinfo/%d", pid, fd).text, path_format("pos:\t0\nflags:\t02100002\n%s", info).text);
    assert_int_equal(symlink(target, path_format("%s/%d/fd/%d", proc_root, pid, fd).text), 0);
}

static bool anybody(UNUSED pid_t pid, UNUSED const void *context) {
    return true;
}

static double held_at(double now_s) {
    survey.gpu_count = survey.use_count = 0;
    drm_survey(&survey, &cache, (pid_t[]){10, 11, 12}, 3, now_s);
    double sum = 0;
    for (const GpuUse *use = survey.uses; use < survey.uses + survey.use_count; use++)
        sum += survey_is_first_use(&survey, use, anybody, NULL) ? use->bytes : 0;
    return sum;
}

TEST(an_amd_client_counts_once_and_by_one_of_its_names) {
    const char *shared = AMD "drm-client-id:\t5\ndrm-memory-vram:\t102400 KiB\ndrm-memory-gtt: \t2048 KiB\n"
                             "drm-total-vram:\t300 MiB\ndrm-resident-vram:\t100 MiB\ndrm-resident-gtt:\t2 MiB\n";
    put_amd("16000000000\n", "64000000000\n");
    put("class/drm/card1/device/mem_info_vram_vendor", "samsung\n");
    put_card("card0", "ast", "0000:09:00.0");
    put_descriptor(10, 3, "/dev/dri/renderD128", shared);
    put_descriptor(10, 4, "/dev/dri/renderD128", shared);
    put_descriptor(11, 3, "/dev/dri/renderD128", shared);
    put_descriptor(11, 5, "/dev/dri/card1", AMD "drm-client-id:\t6\ndrm-memory-vram:\t1048576\n");
    put_descriptor(11, 6, "/tmp/notes", AMD "drm-client-id:\t8\ndrm-memory-vram:\t99 MiB\n");
    assert_near(held_at(0), 101 * MIB, 0);
    assert_int_equal(survey.gpu_count, 1);
    assert_string_equal(survey.gpus[0].device.text, "card1");
    assert_near(survey.gpus[0].free, 15.6e9, 0);
    assert_near(survey.gpus[0].utilisation, 0.45, 0);
}

TEST(an_apu_keeps_its_memory_in_the_gtt) {
    put_amd("512000000\n", "16000000000\n");
    put_descriptor(10, 3, "/dev/dri/renderD128",
                   AMD "drm-client-id: 5\ndrm-memory-vram: 10 MiB\ndrm-memory-gtt: 900 MiB\n");
    assert_near(held_at(0), 910 * MIB, 0);
    assert_near(survey.gpus[0].total, 16.512e9, 0);
    assert_near(survey.gpus[0].free, 16.012e9, 0);
}

TEST(an_instinct_that_names_no_maker_is_no_apu) {
    put_amd("206000000000\n", "1100000000000\n");
    held_at(0);
    assert_near(survey.gpus[0].total, 206e9, 0);
    put_amd("34000000000\n", "1100000000000\n");
    put("class/drm/card1/device/mem_busy_percent", "0\n");
    held_at(1);
    assert_near(survey.gpus[0].total, 34e9, 0);
    assert_false(survey.gpus[0].is_unified);
}

/* Stands in for the xe driver, with the sizes and offsets of the kernel's xe_drm.h. The linker sends ioctl here. */
int __wrap_ioctl(int fd, unsigned long request, uint32_t *query);         // NOLINT(*-reserved-identifier,cert-dcl*)
int __wrap_ioctl(UNUSED int fd, unsigned long request, uint32_t *query) { // NOLINT(*-reserved-identifier,cert-dcl*)
    const uint64_t reply[1 + 2 * 11] = {[0] = 2, [1] = 0, [2] = 64000, [12] = 1, [13] = 16000};
    void *data;
    memcpy(&data, query + 4, sizeof data);
    if (request != 0xc0286440 || query[2] != 1 || (query[3] != 0 && query[3] != sizeof reply))
        return -1;
    if (query[3] != 0)
        memcpy(data, reply, sizeof reply);
    query[3] = sizeof reply;
    return 0;
}

TEST(the_mainline_xe_is_asked_for_its_size) {
    put_card("card0", "xe", "0000:04:00.0");
    put("class/drm/card0/device/drm/renderD129/dev", "226:129\n");
    put("dri/renderD129", "");
    held_at(0);
    assert_near(survey.gpus[0].total, 16000, 0);
}

TEST(i915_has_system_memory_or_local) {
    put_card("card0", "i915", "0000:00:02.0");
    put_descriptor(10, 3, "/dev/dri/renderD128",
                   INTEL
                   "drm-total-system0:\t500 MiB\ndrm-resident-system0:\t400 MiB\ndrm-resident-stolen-system0:\t0\n");
    assert_near(held_at(0), 400 * MIB, 0);
    assert_non_null(strstr(survey.gpus[0].trouble, "capacity"));
    put("10/fdinfo/3", INTEL "drm-resident-system0:\t400 MiB\ndrm-resident-local0:\t64 KiB\n");
    assert_near(held_at(0.5), 64 * KIB, 0);
    put("10/fdinfo/3", INTEL "drm-engine-render:\t9288864723 ns\n");
    assert_true(isnan(held_at(0.6)));
    assert_non_null(strstr(survey.gpus[0].unavailable_reason, "no memory in fdinfo"));
}

TEST(xe_adds_its_tiles_and_not_its_cycles) {
    put_card("card0", "xe", "0000:00:02.0");
    put("class/drm/card0/device/tile0/physical_vram_size_bytes", "1000\n");
    put("class/drm/card0/device/tile1/physical_vram_size_bytes", "2000\n");
    put_descriptor(10, 3, "/dev/dri/renderD128",
                   INTEL "drm-resident-gtt:\t192 KiB\ndrm-resident-vram0:\t24 MiB\ndrm-resident-vram1:\t1024 KiB\n"
                         "drm-total-cycles-vram0:\t7655183225\ndrm-total-cycles-rcs:\t7655183225\n");
    assert_near(held_at(0), 25 * MIB, 0);
    assert_near(survey.gpus[0].total, 3000, 0);
}

TEST(descriptors_are_not_gone_through_on_every_tick) {
    put_amd("16000000000\n", "0\n");
    put_descriptor(10, 3, "/dev/null", "");
    assert_near(held_at(0), 0, 0);
    assert_near(held_at(1000), 0, 0);
    put_descriptor(10, 4, "/dev/dri/renderD128", AMD "drm-client-id: 5\ndrm-memory-vram: 10 MiB\n");
    assert_near(held_at(1010), 0, 0);
    assert_near(held_at(1030), 10 * MIB, 0);
    put("10/fdinfo/4", AMD "drm-client-id: 5\ndrm-memory-vram: 20 MiB\n");
    assert_near(held_at(1030.5), 20 * MIB, 0);
}

int test_drm(void) {
    const struct CMUnitTest tests[] = {IN_ROOT(an_amd_client_counts_once_and_by_one_of_its_names),
                                       IN_ROOT(an_apu_keeps_its_memory_in_the_gtt),
                                       IN_ROOT(an_instinct_that_names_no_maker_is_no_apu),
                                       IN_ROOT(the_mainline_xe_is_asked_for_its_size),
                                       IN_ROOT(i915_has_system_memory_or_local),
                                       IN_ROOT(xe_adds_its_tiles_and_not_its_cycles),
                                       IN_ROOT(descriptors_are_not_gone_through_on_every_tick)};
    return cmocka_run_group_tests_name("drm", tests, NULL, NULL);
}
