#include "codegen/plan/ports.h"

#include <algorithm>
#include <utility>

#include "codegen/plan/exprs.h"

namespace isoform::codegen {
namespace {

bool touches(const Step& step, BufferId buffer) {
  return std::ranges::count(step.buffers, buffer) > 0 ||
         std::ranges::any_of(step.bodies, [&](const Steps& body) {
           return std::ranges::any_of(body,
                                      [&](const Step& inner) { return touches(inner, buffer); });
         });
}

bool only_copies(const Plan& plan, const Step& step, BufferId from, BufferId to) {
  if (step.claims.size() != 1 || step.buffers.size() != 2) return false;
  const Claim& claim = plan.claims[step.claims[0].claim];
  return claim.kind == Claim::Kind::Copy && claim.store.target == to &&
         claim.store.value ==
             ir::Expr::read(from, plan.buffers[from].element, {claim.store.position});
}

/// How many steps it takes to be done with a buffer.
size_t steps_with(const Steps& steps, BufferId buffer) {
  size_t count = steps.size();
  while (count > 0 && !touches(steps[count - 1], buffer)) --count;
  return count;
}

void settle_donation(Plan& plan, const ir::Donation& donation) {
  Steps& steps = plan.call.steps;
  Port& result = plan.results[donation.result];
  const BufferId from = plan.arguments[donation.argument].buffer;
  const auto changes = [&](const Step& step) { return touches(step, result.buffer); };
  auto first = std::ranges::find_if(steps, changes);
  const auto copy =
      first != steps.end() && only_copies(plan, *first, from, result.buffer) ? first : steps.end();
  if (copy != steps.end()) first = std::find_if(copy + 1, steps.end(), changes);

  // Rows that are appended change nothing that the caller had.
  const bool may_be_refused = plan.boundary.has_status && donation.growing_axis < 0;
  const size_t judged = may_be_refused ? steps_with(steps, plan.results.back().buffer) : 0;
  result.is_in_place =
      !result.is_copied &&
      std::cmp_less_equal(std::max(steps_with(steps, from), judged), first - steps.begin());
  if (!result.is_in_place) return;
  if (copy != steps.end()) copy->is_idle_in_place = true;
  if (may_be_refused) plan.commit = judged;
}

}  // namespace

Port open_port(std::vector<Buffer>& buffers, BufferId id, Buffer::Place place, size_t position,
               const ir::Program& program) {
  const bool is_argument = place == Buffer::Place::Argument;
  const auto k = static_cast<int>(position);
  const ir::Type& type = program[is_argument ? k : program.results()[k]].type;
  Buffer& buffer = buffers[id];
  buffer.place = place;
  buffer.index = k;
  const bool has_room =
      std::ranges::any_of(program.boundary().donations, [&](const ir::Donation& d) {
        return d.growing_axis >= 0 && (is_argument ? d.argument : d.result) == k;
      });
  if (!type.is_open() || has_room) return {id, type};
  buffer.fill = Fill{type.typical().count()};
  if (ir::has_no_gaps(type)) buffer.fill->end = ir::product(type.extents());
  return {id, type, !ir::has_no_gaps(type)};
}

void settle_ports(Plan& plan) {
  const auto give_room = [&](Port& port) {
    if (!port.room)
      port.room = std::exchange(plan.call.workspace_bytes,
                                plan.call.workspace_bytes + whole_lines(port.type.bytes()));
  };
  for (Port& port : plan.arguments) port.is_copied &= steps_with(plan.call.steps, port.buffer) > 0;
  for (std::vector<Port>* ports : {&plan.arguments, &plan.results}) {
    for (Port& port : *ports) {
      if (port.is_copied) give_room(port);
    }
  }
  const int64_t usual = plan.call.workspace_bytes;
  for (const ir::Donation& donation : plan.boundary.donations) {
    settle_donation(plan, donation);
    if (!plan.results[donation.result].is_in_place) give_room(plan.results[donation.result]);
  }
  plan.spare_workspace_bytes += plan.call.workspace_bytes - usual;
}

}  // namespace isoform::codegen
