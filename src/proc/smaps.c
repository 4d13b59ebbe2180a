#include "proc/smaps.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "base/text.h"
#include "proc/features.h"

#define MAX_MAPPINGS (1 << 20)
#define MIN_SHARED_LAZY MIB

/* The lines of smaps that we use, of one mapping or of all. */
typedef enum Field {
    RSS,
    PSS,
    PSS_DIRTY,
    PRIVATE_CLEAN,
    PRIVATE_DIRTY,
    ANONYMOUS,
    LAZY_FREE,
    SWAP,
    SWAP_PSS,
    FIELD_COUNT
} Field;
static const char *const keys[] = {
    "Rss:", "Pss:", "Pss_Dirty:", "Private_Clean:", "Private_Dirty:", "Anonymous:", "LazyFree:", "Swap:", "SwapPss:"};

/* A page that is shared adds at most half of itself to PSS. */
static double private_part(double size, double pss) {
    return fmax(2 * pss - size, 0);
}

/* Pages freed with MADV_FREE are clean, and a fork shares them like any others. Pss_Dirty came with Linux 6.0. */
static void add_fields(Smaps *smaps, const double *fields, double anonymous_pss) {
    double lazy = fields[LAZY_FREE], file_pss = fields[PSS] - anonymous_pss;
    double lazy_pss = (lazy + fmin(lazy, fields[PRIVATE_CLEAN])) / 2; /* at most */
    double pss = clamp(fmax(anonymous_pss - lazy_pss, fields[PSS_DIRTY] - file_pss), 0, anonymous_pss);
    double private = fmax(fields[PRIVATE_DIRTY] - file_pss, private_part(fields[ANONYMOUS] - lazy, pss));
    smaps->anonymous += fields[ANONYMOUS] - lazy + fields[SWAP];
    smaps->anonymous_pss += pss + fields[SWAP_PSS];
    smaps->anonymous_private += fmin(private, pss) + private_part(fields[SWAP], fields[SWAP_PSS]);
    smaps->lazily_freed += lazy;
}

/* False if the kernel is from before 5.3, and does not say which kind of memory the PSS is of. Also if shared pages
 * may have been freed lazily, since those can be told from pages of files only mapping by mapping. */
static bool read_rollup(int directory, Smaps *ret) {
    char text[2048];
    if (!feature_is_there(FEATURE_SMAPS_ROLLUP) || file_read_at(directory, "smaps_rollup", text, sizeof text) <= 0 ||
        !file_field(text, "Pss_Anon:"))
        return false;
    double fields[FIELD_COUNT];
    for (Field field = 0; field < FIELD_COUNT; field++)
        fields[field] = KIB * file_field_number(text, keys[field], 0);
    double anonymous_pss = KIB * file_field_number(text, "Pss_Anon:", 0);
    *ret = (Smaps){.shmem_pss = KIB * file_field_number(text, "Pss_Shmem:", 0)};
    fields[PRIVATE_CLEAN] = INFINITY; /* mostly of files here, so it says nothing */
    add_fields(ret, fields, anonymous_pss);
    return fmin(fields[LAZY_FREE], fields[ANONYMOUS] - anonymous_pss) < MIN_SHARED_LAZY;
}

bool smaps_parse_shmem(char *line, Mapping *ret) {
    static const char *const places[] = {"/dev/shm/", "/dev/zero", "/SYSV", "/memfd:", "[anon_shmem:"};
    char *words[5];
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = strsep(&line, " ");
    const char *path = line ? line + strspn(line, " ") : "";
    bool is_shmem = false;
    for (size_t i = 0; i < COUNT_OF(places); i++)
        is_shmem = is_shmem || text_starts_with(path, places[i]);
    char *end = strchr(words[0], '-'), *minor = is_shmem ? strchr(words[3], ':') : NULL;
    if (!end || !minor)
        return false;
    double offset = (double)strtoull(words[2], NULL, 16);
    *ret = (Mapping){.device = makedev(strtoul(words[3], NULL, 16), strtoul(minor + 1, NULL, 16)),
                     .inode = strtoull(words[4], NULL, 10),
                     .start = offset,
                     .end = offset + (double)(strtoull(end + 1, NULL, 16) - strtoull(words[0], NULL, 16))};
    return true;
}

/* `shmem` is NULL for a mapping of anything else. */
static void add_mapping(Smaps *smaps, Mappings *mappings, Mapping *shmem, const double *fields) {
    /* A private mapping of a file has pages of both kinds, and one PSS for them all. */
    double file_rss = fields[RSS] - fields[ANONYMOUS];
    double anonymous_pss = fmax(fields[PSS] - file_rss, fmin(fields[PRIVATE_DIRTY], fields[ANONYMOUS]));
    add_fields(smaps, fields, anonymous_pss);
    if (!shmem || file_rss <= 0)
        return;
    shmem->rss = file_rss;
    shmem->pss = clamp(fields[PSS] - anonymous_pss, 0, file_rss);
    smaps->shmem_pss += shmem->pss;
    if (!mappings || mappings->count == MAX_MAPPINGS)
        return;
    if (mappings->count % 256 == 0)
        mappings->all = must(reallocarray(mappings->all, mappings->count + 256, sizeof *shmem));
    mappings->all[mappings->count++] = *shmem;
}

static int read_mappings(int directory, Mappings *mappings, Smaps *ret) {
    AUTO_FCLOSE FILE *file = file_stream_at(directory, "smaps");
    if (!file)
        return errno == EACCES || errno == EPERM ? -EACCES : -ESRCH;
    AUTO_FREE char *line = NULL;
    Smaps smaps = {0};
    Mapping mapping;
    double fields[FIELD_COUNT] = {0};
    bool is_shmem = false, has_any = false;
    for (size_t size = 0; getline(&line, &size, file) > 0; has_any = true) {
        if (*line < 'A' || *line > 'Z') {
            add_mapping(&smaps, mappings, is_shmem ? &mapping : NULL, fields);
            memset(fields, 0, sizeof fields);
            is_shmem = smaps_parse_shmem(line, &mapping);
            continue;
        }
        for (Field field = 0; field < FIELD_COUNT; field++)
            if (*line == *keys[field] && text_starts_with(line, keys[field]))
                fields[field] = KIB * (double)strtoull(line + strlen(keys[field]), NULL, 10);
    }
    add_mapping(&smaps, mappings, is_shmem ? &mapping : NULL, fields);
    *ret = smaps;
    return has_any ? 0 : -ESRCH;
}

int smaps_read(int directory, Mappings *mappings, Smaps *ret) {
    return !mappings && read_rollup(directory, ret) ? 0 : read_mappings(directory, mappings, ret);
}
