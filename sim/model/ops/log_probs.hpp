// What preference tuning, RL and distillation make of logits. Sources: TRL 0.24 and 1.21,
// trainer/utils.py, trainer/gkd_trainer.py and kernels/.
#pragma once

#include "sim/model/autograd/trace.hpp"

namespace shardsim::model {

/// The log-probability of each token's label, from logits of [sequences, tokens, classes].
Tensor label_log_probs(const Tensor& logits);

/// generalized_jsd_loss with a beta between 0 and 1, for each sequence.
Tensor jensen_shannon(const Tensor& student, const Tensor& teacher);

/// One value for each row of `hidden`, from logits that exist only a tile at a time: the label's
/// log-probability, or with `teacher_width` the divergence from a teacher of that hidden size.
Tensor tiled_token_values(const Tensor& hidden, const Tensor& weight, Count teacher_width);

}  // namespace shardsim::model
