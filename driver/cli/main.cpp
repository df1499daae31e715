#include <fmt/core.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "driver/cli/command.h"
#include "isoform/isoform.h"
#include "support/error.h"
#include "support/temporary.h"

namespace isoform::cli {
namespace {

enum ExitStatus {
  kSuccess,
  kBadInput,
  kBadUsage,
  kCheckFailed,
  kOwnFault = 70,
  kInterrupted = 130
};

/// Nothing but temporary files needs putting right, so no work has to wind down.
void stop(int signal) {
  Temporary::remove_all();
  if (signal == SIGINT) {
    constexpr std::string_view kMessage = "\nisoform: error: interrupted\n";
    std::ignore = write(STDERR_FILENO, kMessage.data(), kMessage.size());
    _exit(kInterrupted);
  }
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void handle_signals() {
  std::signal(SIGCHLD, SIG_DFL);  // Or how the linker did could not be learned.
  std::signal(SIGXFSZ, SIG_IGN);  // A file past the size limit is then an error like a full disk.
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE}) {
    if (std::signal(signal, stop) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

std::vector<Command> all_commands() {
  return {
      opt_command(),       run_command(),      partition_command(), compile_command(),
      explain_command(),   plan_command(),     prove_command(),     equal_command(),
      affine_command(),    saturate_command(), extract_command(),   bench_command(),
      calibrate_command(),
  };
}

void declare(CLI::App& app, const Option& option) {
  CLI::Option* declared = std::visit(
      [&]<class T>(T* value) {
        if constexpr (std::is_same_v<T, bool>) {
          return app.add_flag(option.names, *value, option.help);
        } else if constexpr (std::is_same_v<T, std::string>) {
          return app.add_option(option.names, *value, option.help);
        } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
          return app.add_option(option.names, *value, option.help)
              ->allow_extra_args(!option.names.starts_with('-'));
        } else {
          using Number = typename T::value_type;
          const auto store = [value, &option](Number given) {
            if (!(given > 0)) throw CLI::ValidationError(option.names, "must be positive");
            *value = given;
          };
          return app.add_option_function<Number>(option.names, store, option.help);
        }
      },
      option.value);
  if (!option.choices.empty()) declared->check(CLI::IsMember(option.choices));
  declared->required(option.required);
}

int complain(const char* message, ExitStatus status) {
  show_progress("");
  // A message with a place has "error:" after the place.
  const bool has_place = std::string_view(message).find(": error: ") != std::string_view::npos;
  std::fprintf(stderr, "%s%s\n", has_place ? "" : "isoform: error: ", message);
  return status;
}

int run(int argc, char** argv) {
  CLI::App app("Optimizes, proves and compiles tensor programs.", "isoform");
  app.set_version_flag("--version", fmt::format("isoform {}", version()));
  app.require_subcommand(1);
  const std::vector<Command> commands = all_commands();
  for (const Command& command : commands) {
    CLI::App* subcommand = app.add_subcommand(command.name, command.help);
    for (const Option& option : command.options) declare(*subcommand, option);
    subcommand->callback(command.run);
  }
  try {
    app.parse(argc, argv);
    return kSuccess;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kSuccess : kBadUsage;
  } catch (const UsageError& error) {
    return complain(error.what(), kBadUsage);
  } catch (const CheckFailed& error) {
    return complain(error.what(), kCheckFailed);
  } catch (const Error& error) {
    return complain(error.what(), kBadInput);
  } catch (const std::bad_alloc&) {
    return complain("out of memory", kBadInput);
  } catch (const std::exception& error) {
    return complain(error.what(), kOwnFault);
  }
}

}  // namespace

void show_progress(std::string_view stage) {
  static bool shown = false;
  if (shown || !stage.empty()) fmt::print(stderr, "\r\x1b[K{}", stage);
  shown = !stage.empty();
}

}  // namespace isoform::cli

int main(int argc, char** argv) {
  isoform::cli::handle_signals();
  const int status = isoform::cli::run(argc, argv);
  // CBC loads OpenBLAS, whose destructor waits for ever for a thread that found no memory.
  std::fflush(nullptr);
  std::_Exit(status);
}
