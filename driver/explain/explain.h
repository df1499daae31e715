#pragma once

#include <string>
#include <string_view>

#include "driver/pipeline.h"
#include "driver/wording.h"

namespace isoform::driver {

/// The predicted saving, the changes that made it and where the time goes. Then each step with its
/// place and verdict, if they are few or `lists_all_steps`.
std::string explain_text(const Outcome& outcome, bool lists_all_steps = false);

/// One self-contained page, without scripts: the same, with the graphs, kernels and growth.
std::string explain_html(std::string_view title, const ir::Program& input,
                         const codegen::Plan& plan, const Outcome& outcome);

/// Sentences that both forms use.
std::string saving_sentence(const Outcome& outcome);
std::string stop_sentence(const Outcome& outcome);
std::vector<std::string> why_not_sentences(const Outcome& outcome);
/// What a step relies on, and what else a reader should know of it.
std::vector<std::string> remarks_on(const ir::Step& step, const Outcome& outcome);
}  // namespace isoform::driver
