#include "bench/suites/suite.h"

#include "bench/harness/status.h"

bool bench_wants_format(const bench_session *session, bench_usual usual, int index) {
    const arg_set *named = &session->options->formats;
    if (named->any)
        return named->has[index];
    for (int i = 0; i < BENCH_COUNT(usual.formats); i++)
        if (usual.formats[i] == bench_format_at(index))
            return true;
    return !usual.formats[0] && bench_format_at(index)->by_default;
}

ffk_status bench_each_format(const bench_session *session, bench_usual usual, bench_shape shape,
                             bench_format_run *run) {
    const bench_format *format = NULL;
    for (int i = 0; (format = bench_format_at(i)); i++) {
        if (!bench_wants_format(session, usual, i))
            continue;
        ffk_status fits = bench_check_width(format, shape.first);
        if (fits == FFK_OK)
            fits = bench_check_width(format, shape.second);
        if (fits == FFK_OK)
            BENCH_TRY(run(session, format, shape));
        else if (session->options->formats.any)
            return fits;
    }
    return FFK_OK;
}
