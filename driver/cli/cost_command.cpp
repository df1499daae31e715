#include "driver/cli/cost_command.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <memory>
#include <nlohmann/json.hpp>

#include "ir/type.h"
#include "support/error.h"
#include "support/file.h"

namespace isoform::cli {
namespace {

using nlohmann::json;

json type_json(const TensorType& type) {
  return {{"dtype", ir::name(type.element)}, {"shape", type.shape}};
}

json op_json(const PricedOperation& op) {
  json entry = type_json(op.type), operands = json::array(), attributes = json::object();
  for (const TensorType& type : op.operand_types) operands.push_back(type_json(type));
  for (const auto& [name, value] : op.attributes) {
    const auto* type = std::get_if<ElementType>(&value);
    attributes[name] = type ? json(ir::name(*type))
                            : std::visit([](const auto& plain) { return json(plain); }, value);
  }
  entry.update({{"name", op.name},
                {"operands", operands},
                {"attributes", attributes},
                {"is_constant", op.is_constant},
                {"seconds", op.seconds}});
  return entry;
}

class CostCommand {
 public:
  explicit CostCommand(std::string command) : command_(std::move(command)) {
    // A socket, since writing to a pipe whose reader has gone would end this process.
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      fail_with_errno("start", command_);
    socket_.emplace(ends[0]);
    const Descriptor theirs(ends[1]);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDOUT_FILENO);
    const char* arguments[] = {"sh", "-c", command_.c_str(), nullptr};
    errno = posix_spawnp(&child_, "sh", &actions, nullptr, const_cast<char**>(arguments), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (errno != 0) fail_with_errno("start", command_);
  }
  CostCommand(const CostCommand&) = delete;
  ~CostCommand() {
    socket_.reset();
    waitpid(child_, nullptr, 0);
  }

  double ask(const PricedOperation& op) {
    const std::string question =
        op_json(op).dump(-1, ' ', false, json::error_handler_t::replace) + '\n';
    send(socket_->get(), question.data(), question.size(), MSG_NOSIGNAL);
    constexpr size_t kLongestAnswer = 200;
    std::string answer;
    for (char c = 0; c != '\n' && answer.size() < kLongestAnswer; answer += c) {
      if (read(socket_->get(), &c, 1) != 1)
        fail("the cost command '{}' ended without a price for {}", command_, op.name);
    }
    const json price = json::parse(answer, nullptr, /*allow_exceptions=*/false);
    answer.pop_back();
    if (!price.is_number())
      fail("the cost command '{}' answered '{}' for {}, which is not a number", command_, answer,
           op.name);
    return price;
  }

 private:
  std::string command_;
  std::optional<Descriptor> socket_;
  pid_t child_ = 0;
};

}  // namespace

std::function<double(const PricedOperation&)> cost_from_command(const std::string& command) {
  return std::bind_front(&CostCommand::ask, std::make_shared<CostCommand>(command));
}

}  // namespace isoform::cli
