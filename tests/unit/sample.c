/* The sampler, on made-up /proc and cgroup trees. */
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/paths.h"
#include "proc/cgroup.h"
#include "proc/footprint.h"
#include "proc/roots.h"
#include "proc/scan.h"
#include "units.h"

static void put_process(int pid, int parent, bool forked, int anonymous_mib, int proportional_mib,
                        const char *children) {
    int stack = forked ? parent : pid;
    put(path_format("%d/stat", pid).text,
        path_format("%d (a) b) S %d 1 1 0 -1 %d 0 0 0 0 0 0 0 0 20 0 1 0 77 0 0 0 0 0 %d\n", pid, parent,
                    forked ? 0x40 : 0, stack)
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

/* It has nothing but `times` mappings of one file in shared memory. */
static void put_reader(int pid, int resident_mib, int proportional_mib, int times, const char *children) {
    put_process(pid, pid == 10 ? 1 : 10, pid != 10, 0, 0, children);
    put(path_format("%d/status", pid).text,
        path_format("Uid:\t5\t5\t5\t5\nVmRSS:\t1 kB\nRssAnon:\t0 kB\nRssShmem:\t%d kB\n", times * resident_mib << 10)
            .text);
    Path mapping = path_format("0-40000000 rw-s 00000000 00:01 7    /dev/zero (deleted)\nRss: %d kB\nPss: %d kB\n",
                               resident_mib << 10, proportional_mib << 10);
    put(path_format("%d/smaps", pid).text, path_format("%s%s", mapping.text, times > 1 ? mapping.text : "").text);
}

static Tree open_tree(int pid) {
    Process main;
    Tree tree;
    assert_int_equal(process_open(pid, &main), 0);
    tree_init(&tree, main, PROCESS_NONE);
    tree_discover(&tree);
    return tree;
}

static MachineCounters counters;

static Footprint footprint_now(Tree *tree) {
    tree_refresh(tree);
    Footprint footprint = footprint_estimate(tree, NULL, &counters);
    assert_true(footprint.at_least <= footprint.bytes && footprint.bytes <= footprint.at_most);
    tree->last_scan.bytes = fmin(tree->last_scan.bytes, footprint.at_least);
    return footprint;
}

static double mib_now(Tree *tree) {
    return footprint_now(tree).at_least / MIB;
}

static void finish_scan(Scan *scan, Tree *tree) {
    scan_run(scan);
    tree_refresh(tree);
    assert_int_equal(scan_apply(scan, tree), 0);
    scan_destroy(scan);
}

static double mib_after_scan(Tree *tree) {
    tree_refresh(tree);
    finish_scan(scan_create(tree, &counters), tree);
    return mib_now(tree);
}

TEST(shared_pages_count_once_through_forks_scans_and_exits) {
    put_process(10, 1, false, 100, 50, "11 12 ");
    put_process(11, 10, true, 100, 50, "");
    put_process(12, 10, false, 30, 30, "");
    Tree tree = open_tree(10);
    assert_string_equal(tree.members[0].process.stat.name, "a) b");
    assert_near(mib_now(&tree), 130, 0);

    put_process(10, 1, false, 100, 70, "11 12 "); /* 40 MiB have been copied on write */
    put_process(11, 10, true, 100, 70, "");
    assert_near(mib_after_scan(&tree), 170, 0);

    put_process(12, 10, false, 50, 50, "");
    assert_near(mib_now(&tree), 190, 0);
    Scan *scan = scan_create(&tree, &counters);
    put("11/stat", "");
    assert_near(mib_now(&tree), 150, 0); /* the parent has all that they shared */
    assert_int_equal(tree.count, 2);
    assert_false(scan_is_complete(scan, &tree));
    scan_destroy(scan);
    tree_finish(&tree);
}

TEST(an_orphan_adds_only_what_it_gains) {
    put_process(10, 1, false, 100, 100, "");
    put_process(11, 1, true, 100, 50, "");
    Tree tree = open_tree(10);
    Process orphan;
    assert_int_equal(process_open(11, &orphan), 0);
    tree_include(&tree, orphan);
    assert_near(mib_now(&tree), 100, 0);
    put_process(11, 1, true, 120, 70, "");
    assert_near(mib_now(&tree), 120, 0);
    tree_finish(&tree);
}

TEST(readers_that_arrive_during_a_scan_or_after_it_add_nothing) {
    put_reader(10, 800, 800, 1, "11 12 ");
    put_reader(11, 1, 0, 1, "");
    put_reader(12, 1, 0, 1, "");
    Tree tree = open_tree(10);
    Scan *scan = scan_create(&tree, &counters);
    put_reader(11, 800, 400, 1, ""); /* the first process is read while it still has them all to itself */
    finish_scan(scan, &tree);
    assert_near(mib_now(&tree), 800, 0);
    put_reader(12, 800, 267, 1, "");
    assert_near(footprint_now(&tree).bytes, 800 * MIB, 0);
    assert_true(footprint_now(&tree).at_most > 1500 * MIB);
    tree_finish(&tree);
}

TEST(a_file_that_is_mapped_twice_counts_once) {
    put_reader(10, 300, 150, 2, "");
    Tree tree = open_tree(10);
    assert_near(mib_after_scan(&tree), 300, 0);
    assert_near(footprint_now(&tree).bytes, 300 * MIB, 0);
    tree_finish(&tree);
}

TEST(growth_that_may_have_been_freed_lazily_waits_for_a_scan) {
    put_process(10, 1, false, 100, 100, "");
    Tree tree = open_tree(10);
    assert_near(mib_after_scan(&tree), 100, 0);
    put_process(10, 1, false, 200, 200, "");
    counters.lazily_freed += 70 * MIB;
    assert_near(mib_now(&tree), 130, 0);
    assert_near(mib_after_scan(&tree), 200, 0); /* that was some other program */
    counters.lazily_freed = 0;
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

TEST(a_limit_above_the_topmost_visible_cgroup_holds) {
    put("memory/memory.limit_in_bytes", "9223372036854771712\n");
    put("memory/memory.usage_in_bytes", "900\n");
    put("memory/memory.stat", "hierarchical_memory_limit 1000\nhierarchical_memsw_limit 1000\n");
    Supply supply = supply_of("5:memory:/ecs/task/container\n");
    assert_near(supply.available, 100, 0);
    assert_near(supply.swap_free, 0, 0);
}

TEST(a_cgroup_with_a_swappiness_of_0_has_no_swap) {
    put("memory/memory.limit_in_bytes", "1000\n");
    put("memory/memory.usage_in_bytes", "900\n");
    put("memory/memory.stat", "total_swap 0\n");
    put("a/memory.max", "1000\n");
    put("a/memory.current", "900\n");
    put("a/memory.stat", "anon 900\n");
    for (int swappiness = 0; swappiness < 2; swappiness++) {
        put("memory/memory.swappiness", swappiness ? "60\n" : "0\n");
        put("sys/vm/swappiness", swappiness ? "0\n" : "60\n");
        assert_near(supply_of("5:memory:/\n").swap_free, swappiness * GIB, 0);
        assert_near(supply_of("0::/a\n").swap_free, !swappiness * GIB, 0);
    }
}

TEST(the_cache_of_zfs_is_available_down_to_its_minimum) {
    put("meminfo", "MemTotal: 1000 kB\nMemAvailable: 100 kB\n");
    put("spl/kstat/zfs/arcstats", "name   type data\nc      4    819200\nc_min  4    102400\nsize   4    614400\n");
    Supply supply;
    assert_int_equal(machine_read_supply(&supply), 0);
    assert_near(supply.available, 600 * KIB, 0);
}

int test_sample(void) {
    const struct CMUnitTest tests[] = {IN_ROOT(shared_pages_count_once_through_forks_scans_and_exits),
                                       IN_ROOT(an_orphan_adds_only_what_it_gains),
                                       IN_ROOT(readers_that_arrive_during_a_scan_or_after_it_add_nothing),
                                       IN_ROOT(a_file_that_is_mapped_twice_counts_once),
                                       IN_ROOT(growth_that_may_have_been_freed_lazily_waits_for_a_scan),
                                       IN_ROOT(a_limit_above_the_topmost_visible_cgroup_holds),
                                       IN_ROOT(a_cgroup_with_a_swappiness_of_0_has_no_swap),
                                       IN_ROOT(the_cache_of_zfs_is_available_down_to_its_minimum),
                                       IN_ROOT(a_listed_pid_with_another_parent_is_not_adopted),
                                       IN_ROOT(headroom_in_cgroup_v2_leaves_out_the_page_cache),
                                       IN_ROOT(headroom_in_a_cgroup_v1_container)};
    return cmocka_run_group_tests_name("sample", tests, NULL, NULL);
}
