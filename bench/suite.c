#include "suite.h"

#include "status.h"

ffk_status bench_each_format(const bench_session *session, unsigned usual, bench_shape shape,
                             bench_format_run *run) {
    const unsigned named = session->options->formats;
    for (bench_format_id id = 0; id < BENCH_FORMAT_COUNT; id++)
        if (bench_chosen(named ? named : usual, (int)id) &&
            bench_wants_format(named, id, shape.first) &&
            bench_wants_format(named, id, shape.second))
            BENCH_TRY(run(session, id, shape));
    return FFK_OK;
}
