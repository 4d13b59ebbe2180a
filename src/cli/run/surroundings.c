#include "cli/run/surroundings.h"

#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/spawn.h"
#include "base/text.h"
#include "record/options.h"

static void label_allocation(json_t *labels) {
    static const char *const ids[][2] = {{"slurm_job", "SLURM_JOB_ID"},
                                         {"slurm_step", "SLURM_STEP_ID"},
                                         {"slurm_task", "SLURM_PROCID"},
                                         {"slurm_tasks", "SLURM_STEP_NUM_TASKS"},
                                         {"slurm_array_job", "SLURM_ARRAY_JOB_ID"},
                                         {"slurm_array_task", "SLURM_ARRAY_TASK_ID"}};
    const char *allocation = getenv("SLURM_JOB_ID");
    if (!allocation)
        return;
    json_object_set_new(labels, "run", json_sprintf("slurm-%lu", strtoul(allocation, NULL, 10)));
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        const char *id = getenv(ids[i][1]);
        if (id)
            json_object_set_new(labels, ids[i][0], json_sprintf("%lu", strtoul(id, NULL, 10)));
    }
}

static void set_label(json_t *labels, const char *key, const char *text) {
    char value[JOB_MAX_NAME + 1];
    text_copy_utf8(value, sizeof value, text ?: "");
    if (*value)
        json_object_set_new(labels, key, json_string(value));
}

/* The manifests fill these variables in. The keys are those of kube-state-metrics. */
static void label_pod(json_t *labels) {
    const char *namespace = getenv("LEAKBRAKE_NAMESPACE"), *run = getenv("LEAKBRAKE_RUN");
    set_label(labels, "namespace", namespace);
    set_label(labels, "pod", getenv("LEAKBRAKE_POD"));
    set_label(labels, "container", getenv("LEAKBRAKE_CONTAINER"));
    set_label(labels, "run", namespace && run && *run ? path_format("%s/%s", namespace, run).text : run);
}

void surroundings_label(json_t *settings) {
    json_auto_t *ours = json_object();
    label_allocation(ours);
    label_pod(ours);
    if (json_object_size(ours) == 0)
        return;
    json_object_update(ours, json_object_get(settings, "labels"));
    if (json_object_size(ours) <= JOB_MAX_LABELS)
        json_object_set(settings, "labels", ours);
}

static double number_in(const char *variable) {
    double number = strtod(getenv(variable) ?: "", NULL);
    return number > 0 ? number : NAN;
}

double surroundings_allocation_bytes(void) {
    double on_node =
        fmax(number_in("SLURM_MEM_PER_NODE"), number_in("SLURM_MEM_PER_CPU") * number_in("SLURM_CPUS_ON_NODE"));
    return on_node * MIB / fmax(number_in("SLURM_STEP_TASKS_PER_NODE"), 1);
}

static const char *base_name(const char *word) {
    return strrchr(word, '/') ? strrchr(word, '/') + 1 : word;
}

void surroundings_check_command(char *const *words) {
    static const char *const engines[] = {"docker", "podman", "nerdctl", "docker-compose", "kubectl"},
                             *const schedulers[] = {"srun", "sbatch"};
    static const char *const wrappers[] = {"sudo", "env", "nice", "time"};
    while (words[1] &&
           (text_find(base_name(*words), wrappers, COUNT_OF(wrappers)) >= 0 || **words == '-' || strchr(*words, '=')))
        words++;
    const char *program = base_name(*words);
    if (text_find(program, engines, COUNT_OF(engines)) >= 0)
        log_line("only the %s client is watched, and not the container. Put leakbrake inside it (%s run IMAGE "
                 "leakbrake run -- "
                 "COMMAND), or watch it from the host: sudo leakbrake watch --cgroup PATH",
                 program, strcmp(program, "podman") ? "docker" : program);
    if (text_find(program, schedulers, COUNT_OF(schedulers)) >= 0)
        log_line("only %s itself is watched, and not its tasks. Turn it round: srun leakbrake run -- COMMAND", program);
}

void surroundings_requeue(int64_t most) {
    const char *allocation = getenv("SLURM_JOB_ID");
    long long done = strtoll(getenv("SLURM_RESTART_COUNT") ?: "0", NULL, 10);
    if (!allocation || done >= most) {
        log_line("not requeueing it: %s",
                 allocation ? "that has been done as often as --requeue allows" : "this is not a Slurm job");
        return;
    }
    /* One task of each array has the array's own id, and by that all of its tasks would be requeued. The others
     * keep their own: a plain job that a task has submitted inherits these variables. */
    const char *array = getenv("SLURM_ARRAY_JOB_ID"), *task = getenv("SLURM_ARRAY_TASK_ID");
    Path id = array && task && strcmp(array, allocation) == 0 ? path_format("%s_%s", array, task)
                                                              : path_format("%s", allocation);
    log_line("requeueing Slurm job %s (%lld of %lld)", id.text, done + 1, (long long)most);
    AUTO_CLOSE int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    pid_t pid =
        spawn_program("scontrol", (char *[]){"scontrol", "requeue", id.text, NULL}, environ, null, STDERR_FILENO);
    int status = 0;
    if (pid < 0)
        log_line("scontrol cannot be started: %s", strerror(-pid));
    else if (waitpid(pid, &status, 0) > 0 && WIFEXITED(status) && status != 0)
        log_line(
            "Slurm refused; only a batch job that was submitted with --requeue, or with that as the default, can be");
}
