/* The sampler, on made-up /proc and cgroup trees. */
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/paths.h"
#include "sample/cgroup.h"
#include "sample/footprint.h"
#include "sample/roots.h"
#include "units.h"

static void put_process(int pid, int parent, bool forked, int anonymous_mib, int proportional_mib,
                        const char *children) {
    put(path_format("%d/stat", pid).text,
        path_format("%d (a) b) S %d 1 1 0 -1 %d 0 0 0 0 0 0 0 0 20 0 1 0 77 0 0\n", pid, parent, forked ? 0x40 : 0)
            .text);
    put(path_format("%d/status", pid).text,
        path_format("Uid:\t5\t5\t5\t5\nVmRSS:\t9999999 kB\nRssAnon:\t%d kB\nRssShmem:\t0 kB\nVmSwap:\t0 kB\n",
                    anonymous_mib << 10)
            .text);
    put(path_format("%d/smaps_rollup", pid).text, path_format("0-f ---p 0 00:00 0 [rollup]\nRss: %d kB\nPss: 9999999 "
                                                              "kB\nPss_Dirty: 1 kB\nPss_Anon: %d kB\nPss_Shmem: 0 kB\n"
                                                              "Private_Dirty: 0 kB\nAnonymous: %d kB\nSwapPss: 0 kB\n",
                                                              pid, proportional_mib << 10, anonymous_mib << 10)
                                                      .text);
    put(path_format("%d/task/%d/children", pid, pid).text, children);
}

static Tree open_tree(int pid) {
    Process main;
    Tree tree;
    assert_int_equal(process_open(pid, &main), 0);
    tree_init(&tree, main, PROCESS_NONE);
    tree_discover(&tree);
    return tree;
}

static double mib_now(Tree *tree) {
    tree_refresh(tree);
    return footprint_estimate(tree).bytes / MIB;
}

TEST(shared_pages_count_once_through_forks_sweeps_and_exits) {
    put_process(10, 1, false, 100, 50, "11 12 ");
    put_process(11, 10, true, 100, 50, "");
    put_process(12, 10, false, 30, 30, "");
    Tree tree = open_tree(10);
    assert_string_equal(tree.members[0].process.stat.name, "a) b");
    assert_near(mib_now(&tree), 130, 0);

    put_process(10, 1, false, 100, 70, "11 12 "); /* 40 MiB have been copied on write */
    put_process(11, 10, true, 100, 70, "");
    Sweep *sweep = sweep_create(&tree);
    sweep_run(sweep);
    assert_int_equal(sweep_apply(sweep, &tree), 0);
    assert_near(mib_now(&tree), 170, 0);

    put_process(12, 10, false, 50, 50, "");
    assert_near(mib_now(&tree), 190, 0);
    put("12/stat", "");
    tree_refresh(&tree);
    assert_int_equal(tree.count, 2);
    assert_false(sweep_is_clean(sweep, &tree));
    sweep_destroy(sweep);
    tree_finish(&tree);
}

TEST(a_listed_pid_with_another_parent_is_not_adopted) {
    put_process(10, 1, false, 1, 1, "11 ");
    put_process(11, 99, false, 1, 1, "");
    Tree tree = open_tree(10);
    assert_int_equal(tree.count, 1);
    tree_finish(&tree);
}

static Supply supply_of(const char *cgroup_file) {
    put("10/cgroup", cgroup_file);
    AUTO_CLOSE int process = proc_open("10");
    CgroupPath cgroup;
    assert_int_equal(cgroup_of_process(process, &cgroup), 0);
    Supply supply = {0}, machine = {.total = 64 * GIB, .swap_free = GIB};
    for (bool more = true; more && supply.total == 0; more = cgroup_to_parent(&cgroup)) {
        AUTO_CLOSE int directory = cgroup_open(&cgroup);
        cgroup_read_supply(directory, cgroup.v1, &machine, &supply);
    }
    return supply;
}

TEST(headroom_in_cgroup_v2_leaves_out_the_page_cache) {
    put("a/b/memory.max", "max\n");
    put("a/memory.max", "1000\n");
    put("a/memory.current", "900\n");
    put("a/memory.swap.max", "50\n");
    put("a/memory.swap.current", "20\n");
    put("a/memory.stat", "anon 500\ninactive_file 300\nactive_file 100\n");
    Supply supply = supply_of("0::/a/b\n");
    assert_near(supply.available, 500, 0);
    assert_near(supply.swap_free, 30, 0);
}

TEST(headroom_in_a_cgroup_v1_container) {
    put("memory/memory.limit_in_bytes", "1000\n");
    put("memory/memory.usage_in_bytes", "900\n");
    put("memory/memory.stat", "inactive_file 1\ntotal_inactive_file 300\ntotal_active_file 100\n");
    assert_near(supply_of("5:cpu,memory:/docker/abc\n0::/\n").available, 500, 0);
}

int test_sample(void) {
    const struct CMUnitTest tests[] = {IN_ROOT(shared_pages_count_once_through_forks_sweeps_and_exits),
                                       IN_ROOT(a_listed_pid_with_another_parent_is_not_adopted),
                                       IN_ROOT(headroom_in_cgroup_v2_leaves_out_the_page_cache),
                                       IN_ROOT(headroom_in_a_cgroup_v1_container)};
    return cmocka_run_group_tests_name("sample", tests, NULL, NULL);
}
