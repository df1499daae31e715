#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "formats/layers.h"

namespace isoform::formats::onnx {

using Activation = std::function<Term(Term)>;

struct ActivationParameters {
  std::vector<double> alphas, betas;
};

/// An activation function by its op's name, as recurrent layers also give it. It takes what it
/// needs from the front of the parameters, and its op's defaults once they run out.
Activation activation(std::string_view name, ActivationParameters& parameters);

}  // namespace isoform::formats::onnx
