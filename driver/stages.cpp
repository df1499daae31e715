#include "driver/stages.h"

#include "driver/arrays.h"
#include "ir/builder.h"
#include "support/error.h"
#include "support/task.h"

namespace isoform::driver {

NextStage next_stage(const ir::Sequel& sequel, const std::vector<Array>& arguments,
                     const std::vector<Array>& results) {
  static int64_t nothing = 0;
  NextStage next{to_ir(results[0]).to_ints(), sequel.key};
  for (const int64_t number : next.numbers) {
    const bool is_size = ir::Sequel::may_be_size(number);
    next.key += is_size ? " " : fmt::format(" {}", number);
    next.arguments.emplace_back(TensorType{ElementType::U8, {is_size ? number : 0, 0}}, &nothing);
  }
  next.arguments.insert(next.arguments.end(), results.begin() + 1, results.end());
  for (const int64_t k : sequel.forwarded) next.arguments.push_back(arguments[k]);
  return next;
}

Program next_program(const Program& before, const std::vector<int64_t>& numbers) {
  return Program(
      ir::make_body(Task::run([&] { return before.ir().boundary().sequel->read(numbers); })));
}

}  // namespace isoform::driver
