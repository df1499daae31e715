#include "verify/plan/ports.h"

#include <algorithm>

#include "verify/plan/objection.h"

namespace isoform::verify {
namespace {

using codegen::Buffer;
using codegen::BufferId;
using codegen::Plan;
using codegen::Port;
using codegen::Step;

bool names(const Step& step, BufferId buffer) {
  const auto in_body = [&](const codegen::Steps& body) {
    return std::ranges::any_of(body, [&](const Step& inner) { return names(inner, buffer); });
  };
  return std::ranges::count(step.buffers, buffer) > 0 || std::ranges::any_of(step.bodies, in_body);
}

/// Its claim, which is proved like any other, is that each element goes to where it already is.
bool is_plain_copy(const Plan& plan, const Step& step, BufferId from, BufferId to) {
  if (step.claims.size() != 1 || !std::ranges::is_permutation(step.buffers, std::array{from, to}))
    return false;
  const codegen::Claim& claim = plan.claims.at(step.claims[0].claim);
  return claim.kind == codegen::Claim::Kind::Copy &&
         step.buffers.at(step.claims[0].parameter) == to &&
         claim.store.value ==
             ir::Expr::read(from, plan.buffers[from].element, {claim.store.position});
}

void check_donation(const Plan& plan, const ir::Donation& donation) {
  const Port& result = plan.results.at(donation.result);
  demand(result.is_in_place || result.room, "result {} has no room of its own", donation.result);
  if (!result.is_in_place) return;
  const BufferId from = plan.arguments.at(donation.argument).buffer;
  bool is_changed = false;
  for (size_t k = 0; k < plan.call.steps.size(); ++k) {
    const Step& step = plan.call.steps[k];
    const bool is_idle = step.is_idle_in_place && is_plain_copy(plan, step, from, result.buffer);
    is_changed |= names(step, result.buffer) && !is_idle;
    demand(!is_changed || !names(step, from),
           "argument {} is read after its result has overwritten it", donation.argument);
    demand(!is_changed || !plan.boundary.has_status || donation.growing_axis >= 0 ||
               (plan.commit && k >= *plan.commit),
           "argument {} is overwritten before the call can be refused", donation.argument);
  }
}

void check_side(const Plan& plan, const std::vector<Port>& ports,
                const std::vector<ir::Type>& types, Buffer::Place place) {
  demand(ports.size() == types.size(), "it has the wrong number of ports");
  for (int k = 0; k < std::ssize(ports); ++k) {
    const Port& port = ports[k];
    const Buffer& buffer = plan.buffers.at(port.buffer);
    demand(port.type == types[k] && buffer.place == place && buffer.index == k,
           "b{} is another port", port.buffer);
    const bool is_given_room =
        std::ranges::any_of(plan.boundary.donations, [&](const ir::Donation& d) {
          return d.growing_axis >= 0 &&
                 (place == Buffer::Place::Argument ? d.argument : d.result) == k;
        });
    const bool ends_in_time = ir::has_no_gaps(port.type) && buffer.fill &&
                              buffer.fill->end == ir::product(port.type.extents());
    const auto is_named = [&](const Step& step) { return names(step, port.buffer); };
    if (place == Buffer::Place::Argument && std::ranges::none_of(plan.call.steps, is_named))
      continue;
    demand(!port.type.is_open() || (is_given_room    ? !port.is_copied
                                    : port.is_copied ? port.room.has_value()
                                                     : ends_in_time),
           "b{} is laid out otherwise than the caller's array", port.buffer);
  }
}

/// Each lies past the buffers of the workspace, and past the one before.
void check_rooms(const Plan& plan) {
  std::vector<std::pair<int64_t, int64_t>> rooms;
  for (const Port& port : ir::join(plan.arguments, plan.results)) {
    if (port.room) rooms.emplace_back(*port.room, port.type.bytes());
  }
  if (rooms.empty()) return;
  std::ranges::sort(rooms);
  int64_t end = 0;
  for (BufferId id = 0; id < std::ssize(plan.buffers); ++id) {
    const Buffer& buffer = plan.buffers[id];
    if (buffer.place != Buffer::Place::Workspace || buffer.index + buffer.bytes() <= rooms[0].first)
      continue;
    demand(std::ranges::none_of(plan.call.steps, [&](const Step& step) { return names(step, id); }),
           "b{} lies in the room of a port", id);
  }
  for (const auto& [offset, bytes] : rooms) {
    demand(offset >= end && offset + bytes <= plan.call.workspace_bytes,
           "a port has no room of its own");
    end = offset + bytes;
  }
}

}  // namespace

void check_ports(const Plan& plan, const ir::Program& program) {
  const ir::Boundary& boundary = program.boundary();
  demand(plan.boundary.donations == boundary.donations &&
             plan.boundary.has_status == boundary.has_status,
         "it has another boundary than the program");
  check_side(plan, plan.arguments, program.argument_types(), Buffer::Place::Argument);
  check_side(plan, plan.results, program.result_types(), Buffer::Place::Result);
  check_rooms(plan);
  for (const ir::Donation& donation : boundary.donations) check_donation(plan, donation);
  for (size_t k = 0; k < plan.call.steps.size(); ++k) {
    const Step& step = plan.call.steps[k];
    const auto is_its_copy = [&](const ir::Donation& d) {
      return is_plain_copy(plan, step, plan.arguments[d.argument].buffer,
                           plan.results[d.result].buffer);
    };
    demand(!step.is_idle_in_place || std::ranges::any_of(boundary.donations, is_its_copy),
           "a step that is no copy may be left out");
    demand(!plan.commit || k < *plan.commit ||
               (boundary.has_status && !names(step, plan.results.back().buffer)),
           "the status is not known when it is tested");
  }
}

}  // namespace isoform::verify
