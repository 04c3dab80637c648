// The encoder in front of a vision-language model, with what joins the two.
#pragma once

#include <vector>

#include "sim/model/autograd/trace.hpp"

namespace shardsim::model {

struct ImageFeatures {
  Tensor rows;               ///< [1, image tokens of the batch, hidden]
  std::vector<Tensor> deep;  ///< Qwen3-VL adds one to the output of each of its first layers.
  std::vector<Tensor> held;  ///< What the model's output holds besides.
};

/// Its constructor sets `Facts::image_tokens`.
class Tower {
 public:
  virtual ~Tower() = default;

  /// Encodes `images` of the size that the workload gives.
  virtual ImageFeatures encode(Trace& trace, Count images) const = 0;

  Count deep_features = 0;
  /// The tokens of an image attend to each other both ways, so every sample needs a mask.
  bool masks_images = false;
  bool masks_text_too = false;      ///< The masks are made even for samples without images.
  bool masks_only_windows = false;  ///< That holds only in the sliding layers.
};

}  // namespace shardsim::model
