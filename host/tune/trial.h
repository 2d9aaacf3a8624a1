/* Checks and times choices on the device: a chain of calls on cold weights, replayed as a graph. */
#ifndef FFK_HOST_TUNE_TRIAL_H
#define FFK_HOST_TUNE_TRIAL_H

#include "host/tune/cold.h"
#include "host/tune/probe.h"
#include "host/tune/subject.h"

typedef struct ffk_rig {
    const ffk_subject *subject;
    ffk_stream *stream; /* Its own, since the caller's may be one that cannot be captured. */
    ffk_cold cold;
    ffk_probe probe;
    double tolerance;
} ffk_rig;

/* Close the rig even after a failure. */
ffk_status ffk_rig_open(const ffk_context *context, const ffk_subject *subject, ffk_rig *rig);
void ffk_rig_close(ffk_rig *rig);

typedef struct ffk_effort {
    double budget_us; /* For the samples after the first. */
    double rival_us;  /* The time to beat. A first sample that is far above it is the last. */
} ffk_effort;

/* Sets `us` to the time of one call, or to infinity if the choice cannot run or answers wrongly. */
ffk_status ffk_rig_time(ffk_rig *rig, const ffk_choice *choice, ffk_effort effort, double *us);

#endif
