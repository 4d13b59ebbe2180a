/* The verdict on one resource of one job. Pure: values and time go in, values come out. */
#pragma once

#include "detect/forecast.h"
#include "detect/pace.h"

/* A limit a tenth above a job's peak leaves it at 91%, and every start-up is a sprint. So a job that is watched closely
 * is not called a runaway, or slowed, below this share of its cap. */
#define NEAR_CAP_SHARE 0.92

/* In order of urgency. */
typedef enum Verdict { VERDICT_STARTING, VERDICT_STEADY, VERDICT_GROWING, VERDICT_LEAK, VERDICT_RUNAWAY } Verdict;

/* Why growth that a window shows is not called a leak. */
typedef enum Veto {
    VETO_NONE,
    VETO_NO_NEW_HIGH,
    VETO_EXCUSED,
    VETO_START_UP,
    VETO_TOO_SHORT,
    VETO_MAY_BE_SLACK,
    VETO_NOT_SUSTAINED,
    VETO_NOT_RESUMED,
    VETO_KNOWN_PLATEAU,
} Veto;

typedef struct Assessment {
    Verdict verdict;
    Trend trend; /* what a verdict of `growing` or worse rests on */
    Forecast forecast;
    Veto veto; /* of the longest window that shows growth, unless there is an alarm */
    /* Seconds to the cap at the pace of this moment, while the job climbs above all that it has held before.
     * Otherwise infinite. */
    double sprint_s;
} Assessment;

/* What the windows of one level of the history last showed. */
typedef struct Finding {
    Trend *proven;    /* the longest that is enough for an alarm, or NULL */
    Trend *suspected; /* the longest of any kind, or NULL */
    double finest_block_s;
    double plateau;
    Veto veto;
} Finding;

typedef struct Detector {
    double min_growth;
    double first_t;    /* NAN until there is a sample */
    double interval_s; /* between samples, smoothed */
    double cap;        /* at the last reading */
    Sample now;
    Assessment assessment;
    Pace pace;
    bool is_polled;      /* it is read between samples, ever more often as it nears its cap */
    bool takes_lumps;    /* it is reserved whole and not page by page, so one leap says nothing of the next */
    double leap, leap_t; /* the largest of late, between two readings */

    Trend leak;                            /* the last proof of a standing alarm; no blocks if there is none */
    double leak_start_t, leak_start_value; /* where its first proof began */
    double leak_block_s;                   /* the shortest time in which it has shown growth */
    double patience_s;                     /* learnt from alarms that resolved and came back */
    double resolved_t, resolved_value;
    double excused_until_t;               /* growth that began before this is known to be no leak */
    double known_plateau, plateau_margin; /* from inside the job; NAN if none is known */
    double held_s, runaway_held_s;        /* how long the job has been held: by now, and when it became a runaway */
    double runaway_t;                     /* when it last looked like one */

    Drift *drift;      /* from the first sample on */
    Finding drifting;  /* what that last showed */
    DriftLine line;    /* the latest during the standing alarm, or none */
    Trend *pile;       /* see detector_take_pile; or NULL */
    Finding *findings; /* one for each level that has a bucket */
    int level_count;
    History history;
} Detector;

/* Starts a zeroed detector. Growth below `min_growth` is never reported. */
void detector_init(Detector *detector, double min_growth);

/* Leaves it zeroed. */
void detector_finish(Detector *detector);

/* In the place of a sample, for a series that is known not to be growing. It keeps no history. */
void detector_idle(Detector *detector, const Sample *sample);

/* Takes a regular sample, later than the one before. `cap` is where the resource runs out, or infinite. */
void detector_sample(Detector *detector, const Sample *sample, double cap);

/* Takes an extra reading between two samples. It can reveal a runaway, and stays out of the history. */
void detector_poll(Detector *detector, const Sample *sample, double cap);

/* What grows is known to stop at `plateau`, give or take `margin`. While that holds and fits, growth is no leak. */
void detector_expect_plateau(Detector *detector, double plateau, double margin, double cap);

/* That plateau, whether or not it fits. NAN if none is known, or the resource has outgrown it. */
double detector_known_plateau(const Detector *detector);

/* Memory from one place has piled up evenly since `start_t`, as seen inside the job. That is a leak even if noise hides
 * it here, but none to act on. A rate of 0 takes it back. */
void detector_take_pile(Detector *detector, double start_t, double rate);

/* The growth so far is known to be no leak. It takes back a verdict of `leak`, and a new proof must begin after now. */
void detector_excuse(Detector *detector);

/* The climb that the resource is in, or the whole of a standing leak if that is more. */
Rise detector_rise(const Detector *detector);

const char *verdict_name(Verdict verdict);
extern const char *const verdict_names[]; /* ends with NULL */
const char *veto_name(Veto veto);

static inline bool verdict_is_alarm(Verdict verdict) {
    return verdict >= VERDICT_LEAK;
}
