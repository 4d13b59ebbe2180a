/* The daemon's GPU reader, detector and ladder in a program that needs no library, for a machine that has none of ours.
 *
 *   look            prints "gpu ADDRESS TOTAL FREE" and "use ADDRESS PID BYTES"
 *   look PID MIB    follows that process up to that limit, and prints "SECONDS VERDICT ETA_S ACTION" for each sample
 */
#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/macros.h"
#include "gpu/nvml.h"
#include "policy/ladder.h"

static Survey survey;

static void take_survey(void) {
    survey.gpu_count = survey.use_count = 0;
    nvml_survey(&survey);
}

static int follow(pid_t pid, double limit) {
    CLEANUP(monitor_destroy) Monitor *monitor = monitor_create();
    Resource *gpu = monitor->gpus[monitor_place_gpu(monitor, "0")];
    gpu->limit = limit;
    Ladder ladder = {0};
    for (double start_s = clock_now_s(); !ladder_is_ending(&ladder); clock_sleep(0.5)) {
        GpuFigures figures = {NAN, NAN, NAN};
        take_survey();
        for (size_t i = 0; i < survey.use_count; i++)
            figures.held = survey.uses[i].pid == pid ? survey.uses[i].bytes : figures.held;
        if (isnan(figures.held))
            return 1;
        double t = clock_now_s() - start_s;
        monitor_take_gpus(monitor, &(Reading){.t = t}, &figures, true);
        Decision decision =
            ladder_decide(&ladder, &(Policy){.on_limit = RESPONSE_TERMINATE}, monitor, &(Situation){.t = t});
        const Assessment *assessment = &gpu->detector.assessment;
        printf("%.2f %s %.1f %s\n", t, verdict_name(assessment->verdict), assessment->forecast.eta_s,
               action_name(decision.action));
    }
    return 0;
}

int main(int argc, char **argv) {
    if (argc == 3)
        return follow((pid_t)strtol(argv[1], NULL, 10), strtod(argv[2], NULL) * MIB);
    take_survey();
    fprintf(stderr, "%s", survey.nvidia_trouble);
    for (const Gpu *gpu = survey.gpus; gpu < survey.gpus + survey.gpu_count; gpu++) {
        printf("gpu %s %.0f %.0f\n", gpu->address, gpu->total, gpu->free);
        fprintf(stderr, "%s%s", gpu->trouble, gpu->unavailable_reason);
    }
    for (const GpuUse *use = survey.uses; use < survey.uses + survey.use_count; use++)
        printf("use %s %d %.0f\n", survey.gpus[use->gpu].address, use->pid, use->bytes);
    return survey.gpu_count == 0;
}
