/* Formats that ffk does not read, known by the names of their tensors. */
#ifndef FFK_CHECKPOINT_SCHEMES_FOREIGN_H
#define FFK_CHECKPOINT_SCHEMES_FOREIGN_H

#include "checkpoint/checkpoint.h"

/* Refuses a module that is in one of them, by the format's name. `module` is the first `bytes`. */
ffk_status ffk_foreign_check(const ffk_checkpoint *checkpoint, const char *module, int bytes);

#endif
